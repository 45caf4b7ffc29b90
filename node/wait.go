package node

type queues struct{}

package node

import "github.com/gossiplimit/gossiplimit/node/internal/decide"

type hotKeys struct{}

func (*hotKeys) observe(int64, *decide.Plan) {}

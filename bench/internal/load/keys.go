package load

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// Key returns the name of client number i. All names are 16 bytes long.
func Key(i int) string { return fmt.Sprintf("client-%09d", i) }

// Keys returns the first n keys in a shuffled order, which is the same in every
// run. They lie in memory in that order, since a real request's key is in the cache
// by the time it is checked.
func Keys(n int) []string {
	var all strings.Builder
	for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(n) {
		all.WriteString(Key(i))
	}
	keys, text, size := make([]string, n), all.String(), len(Key(0))
	for i := range keys {
		keys[i] = text[i*size : (i+1)*size]
	}
	return keys
}

// Spread returns the node and the key of check number i. Both go round in turn, and
// each pass over the keys moves every key on to the next node.
func Spread(i, nodes, keys int) (node, key int) {
	key = i % keys
	return (key + i/keys) % nodes, key
}

// Spent returns how many of the checks that go round the keys fall on one of them.
func Spent(key, keys, checks int) int { return (checks + keys - 1 - key) / keys }

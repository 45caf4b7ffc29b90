package crdt_test

import (
	"fmt"

	"github.com/gossiplimit/gossiplimit/crdt"
)

func ExampleCounter() {
	const slice, a, b = 7, crdt.FirstReplica, crdt.FirstReplica + 1
	var here, there crdt.Counter
	here.Add(slice, a, 3)
	there.Add(slice, b, 2)
	for _, cell := range there.Delta(nil, b, slice) {
		fmt.Println(here.Merge(cell), here.Merge(cell))
	}
	fmt.Println(here.Total())
	// Output:
	// true false
	// 5
}

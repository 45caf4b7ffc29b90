// Plots draws the plots of the docs, and prints the sizing table as Markdown. Run it from its
// module's folder, as make plots does:
//
//	go run -C bench/peers ./cmd/plots [NAME...]
//
// With no name it does all that comes from the simulator, and so does not depend on the machine.
package main

import (
	"log"
	"maps"
	"os"
	"slices"
)

func main() {
	log.SetFlags(0)
	t := traffic{}
	plots := map[string]func(path string) error{
		"latency":   plotLatency,
		"overshoot": plotOvershoot,
		"traffic":   t.plot,
		"table":     func(string) error { return t.printSizing(os.Stdout) },
	}
	names := os.Args[1:]
	if len(names) == 0 {
		names = []string{"overshoot", "traffic", "table"}
	}
	for _, name := range names {
		plot, known := plots[name]
		if !known {
			log.Fatalf("there is no plot %q: choose from %v", name, slices.Sorted(maps.Keys(plots)))
		}
		if err := plot("../../docs/plots/" + name + ".svg"); err != nil {
			log.Fatal(err)
		}
	}
}

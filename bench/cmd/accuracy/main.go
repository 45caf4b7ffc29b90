// Command accuracy scores every workload of package accuracy, and fails if any falls short.
package main

import (
	"flag"
	"fmt"
	"log"
	"regexp"

	"github.com/gossiplimit/gossiplimit/bench/accuracy"
)

func main() {
	log.SetFlags(0)
	var trial accuracy.Trial
	only := flag.String("only", "", "a regular expression for the workloads to run")
	network := flag.String("network", "zones", "rack or zones")
	flag.IntVar(&trial.Nodes, "nodes", 20, "the size of the cluster")
	flag.DurationVar(&trial.MaxHold, "max-hold", 0, "the hold, if not the default")
	flag.Uint64Var(&trial.Seed, "seed", 1, "for the requests and the network")
	flag.BoolVar(&trial.Kill, "kill", false, "kill one node half way")
	flag.Parse()

	chosen, err := regexp.Compile(*only)
	if err != nil {
		log.Fatal("-only: ", err)
	}
	var known bool
	if trial.Network, known = accuracy.Networks()[*network]; !known || trial.Nodes < 2 {
		log.Fatal("give -network rack or zones, and 2 or more -nodes")
	}
	fmt.Printf("%s, %d nodes, seed %d\n%s\n", *network, trial.Nodes, trial.Seed, accuracy.Heading)
	ran, short := 0, 0
	for _, w := range accuracy.Workloads() {
		if !chosen.MatchString(w.Name) {
			continue
		}
		score, err := trial.Run(w)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(score)
		ran, short = ran+1, short+min(1, len(score.Misses))
	}
	if short > 0 || ran == 0 {
		log.Fatalf("%d of %d workloads fall short", short, ran)
	}
}

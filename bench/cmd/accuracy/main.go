// Command accuracy scores the workloads of package accuracy on its networks, and fails if any
// falls short. With -floods it prints what a flood gets at each round trip instead.
package main

import (
	"encoding/csv"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"strconv"

	"github.com/gossiplimit/gossiplimit/bench/accuracy"
	"github.com/gossiplimit/gossiplimit/node/sim"
)

func main() {
	log.SetFlags(0)
	var trial accuracy.Trial
	var workloads, networks regexp.Regexp
	all := regexp.MustCompile(".")
	flag.TextVar(&workloads, "only", all, "a `regexp` for the workloads to run")
	flag.TextVar(&networks, "network", all, "a `regexp` for the networks: rack, zones, cloud, far, lossy, pauses, throttled, crash")
	flag.IntVar(&trial.Nodes, "nodes", 20, "the size of the cluster")
	flag.DurationVar(&trial.MaxHold, "max-hold", 0, "a hard cap on each wait (default auto)")
	flag.Uint64Var(&trial.Seed, "seed", 1, "for the requests and the network")
	floods := flag.Bool("floods", false, "print as CSV what a flood gets of 100 at each round trip, beside plain gossip")
	flag.Parse()
	if trial.Nodes < 2 || flag.NArg() > 0 {
		log.Fatal("give flags only, and 2 or more -nodes")
	}

	var err error
	if *floods {
		err = printFloods(trial.Nodes)
	} else {
		err = printScores(trial, &workloads, &networks)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func printScores(trial accuracy.Trial, workloads, networks *regexp.Regexp) error {
	ran, short := 0, 0
	for _, trial.Network = range accuracy.Networks() {
		if !networks.MatchString(trial.Network.Name) {
			continue
		}
		fmt.Printf("%s, %d nodes, seed %d\n%s\n", trial.Network.Name, trial.Nodes, trial.Seed, accuracy.Heading)
		for _, w := range accuracy.Workloads() {
			if !workloads.MatchString(w.Name) {
				continue
			}
			score, err := trial.Run(w)
			if err != nil {
				return err
			}
			fmt.Println(score)
			ran++
			short += min(1, len(score.Misses))
		}
	}
	if ran == 0 {
		return fmt.Errorf("-only %q and -network %q leave nothing to run", workloads, networks)
	}
	if short > 0 {
		return fmt.Errorf("%d of %d workloads fall short", short, ran)
	}
	return nil
}

func printFloods(nodes int) error {
	rows := [][]string{{"flood", "round trip in ms", "admitted"}}
	for _, flood := range accuracy.Floods() {
		for _, trip := range accuracy.RoundTrips() {
			admitted, err := flood.Admitted(sim.Config{Nodes: nodes, Network: sim.Network{Delay: trip / 2}})
			if err != nil {
				return err
			}
			rows = append(rows, []string{flood.Name, fmt.Sprint(trip.Seconds() * 1000), strconv.Itoa(admitted)})
		}
	}
	return csv.NewWriter(os.Stdout).WriteAll(rows)
}

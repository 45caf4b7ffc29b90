package node

import (
	"flag"
	"log"
	"testing"

	"go.uber.org/goleak"
)

// probing is memberlist's waits for a silent peer, which outlive Close.
var probing = []goleak.Option{
	goleak.IgnoreAnyFunction("github.com/hashicorp/memberlist.(*Memberlist).probeNode"),
	goleak.IgnoreTopFunction("github.com/hashicorp/memberlist.(*Memberlist).handleIndirectPing.func2"),
}

func TestMain(m *testing.M) {
	// These tests mostly wait for timers, so more can run at once than there are
	// cores. The command line is parsed later, and wins.
	if err := flag.Set("test.parallel", "8"); err != nil {
		log.Fatal(err)
	}
	goleak.VerifyTestMain(m, probing...)
}

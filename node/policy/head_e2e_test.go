//go:build e2e

package policy

import (
	"fmt"
	"testing"
)

func TestACrowdedPolicyOpens(t *testing.T) {
	const clients = 450_000
	text := []byte(oneLimit + "exempt: {clients: [")
	for i := range clients {
		text = fmt.Appendf(text, "z%x,", i)
	}
	c := mustCompile(t, string(text)+"]}")
	if !c.Exempt().Client(fmt.Sprintf("z%x", clients-1)) {
		t.Error("the last client is not exempt")
	}
	if _, err := Parse(c.Marshal()); err != nil {
		t.Errorf("a peer would refuse it: %v", err)
	}
}

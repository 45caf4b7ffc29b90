package ops

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

func textOf(amount int64) string { return fmt.Sprintf("limits: [{name: api, rate: %d/hour}]", amount) }

func TestOnlyTheLatestFilesAreRemembered(t *testing.T) {
	t.Parallel()
	var r *revision
	for i := range int64(rememberedFiles + 1) {
		r = r.then([]byte(textOf(i)), SourceFile, 1)
	}
	knows := func(i int64) bool { return r.knows(versionOf([]byte(textOf(i)))) }
	if len(r.Files) != rememberedFiles || knows(0) || !knows(1) || !knows(rememberedFiles) {
		t.Errorf("got %v", r.Files)
	}
}

// histories returns what some nodes hold after changes, starts and meetings.
func histories(rng *rand.Rand) []*revision {
	nodes := make([]*revision, 4)
	for range 1 + rng.IntN(20) {
		i, from := rng.IntN(len(nodes)), nodes[rng.IntN(len(nodes))]
		text, at := []byte(textOf(rng.Int64N(4))), 1+rng.Int64N(10)
		switch kind := []string{"start", "hear", "lapse", SourceFile, SourceAPI}[rng.IntN(5)]; {
		case nodes[i] == nil || kind == "start":
			nodes[i] = (*revision)(nil).then(text, SourceFile, at)
			nodes[i].Presumed = true
		case kind == "lapse":
			nodes[i] = nodes[i].lapseTo((*revision)(nil).then(text, SourceFile, at), at)
		case kind != "hear":
			nodes[i] = nodes[i].then(text, kind, at)
		case from != nil:
			nodes[i] = nodes[i].merge(from)
		}
	}
	return nodes
}

// Nodes write back what they merge. That must come to rest even if each sees only
// the write just before its turn.
func TestRevisionsConverge(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3000) {
		nodes := histories(rand.New(rand.NewPCG(seed, 0)))
		var stored *revision
		for quiet, turn := 0, 0; quiet < len(nodes); turn++ {
			if turn > 100 {
				t.Fatalf("seed %d: the nodes keep writing", seed)
			}
			i := turn % len(nodes)
			if stored != nil {
				nodes[i] = nodes[i].merge(stored)
			}
			quiet++
			if nodes[i] != stored {
				stored, quiet = new(*nodes[i]), 0
			}
		}
	}
}

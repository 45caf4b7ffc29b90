package recipes_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"log/slog"
	"net/netip"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/nodetest"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

var (
	yamlFence = regexp.MustCompile("(?s)```ya?ml\n(.*?)```")
	policyKey = regexp.MustCompile(`(?m)^(limits|call_site_limits):`)
)

// policiesIn returns YAML if it is a policy, and otherwise those in its values, as a ConfigMap has.
func policiesIn(text string) (found []string) {
	if policyKey.MatchString(text) {
		return []string{text}
	}
	var search func(n *yaml.Node)
	search = func(n *yaml.Node) {
		if policyKey.MatchString(n.Value) {
			found = append(found, n.Value)
		}
		for _, child := range n.Content {
			search(child)
		}
	}
	for documents := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if documents.Decode(&document) != nil {
			return found
		}
		search(&document)
	}
}

// eachSample runs a test on every policy in the README and under docs.
func eachSample(t *testing.T, test func(t *testing.T, text string, p *compiled.Policy)) {
	root, files := os.DirFS("../.."), []string{"README.md"}
	err := fs.WalkDir(root, "docs", func(name string, _ fs.DirEntry, err error) error {
		if slices.Contains([]string{".md", ".yaml", ".yml"}, path.Ext(name)) {
			files = append(files, name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range files {
		data, err := fs.ReadFile(root, name)
		if err != nil {
			t.Fatal(err)
		}
		var samples []string
		if path.Ext(name) != ".md" {
			samples = policiesIn(string(data))
		}
		for _, block := range yamlFence.FindAllSubmatch(data, -1) {
			samples = append(samples, policiesIn(string(block[1]))...)
		}
		if len(samples) == 0 && (name == "README.md" || bytes.Contains(data, []byte("policy.yaml: |"))) {
			t.Errorf("no policy was found in %s", name)
		}
		for _, text := range samples {
			t.Run(name, func(t *testing.T) {
				p, err := policy.Parse([]byte(text))
				if err != nil {
					t.Fatalf("%v in\n%s", err, text)
				}
				ready, err := compiled.Compile(p)
				if err != nil {
					t.Fatal(err)
				}
				test(t, text, ready)
			})
		}
	}
}

func TestSamplesHaveNoWarnings(t *testing.T) {
	eachSample(t, func(t *testing.T, text string, p *compiled.Policy) {
		if warnings := p.Warnings(); len(warnings) > 0 {
			t.Errorf("%q for\n%s", warnings, text)
		}
	})
}

// admitted returns how many of one address's requests each limit admits, if each has a token.
func admitted(t *testing.T, text string, p *compiled.Policy, token func(i int) string) (counts []int) {
	for _, l := range p.Limits {
		n := nodetest.New(t, nodetest.Config{Policy: text, Node: node.Config{Logger: slog.New(slog.DiscardHandler)}}).Node(0)
		req := node.Request{Limits: []string{l.Name}, Addr: netip.MustParseAddr("198.51.100.7")}
		count := 0
		// Charge and Peek do not queue. A large cost reaches the end of a large limit.
		req.Cost = 1 + l.Tiers[0].Rule.Capacity()/100
		for i := range 300 {
			req.Token = token(i)
			dec, err := n.Peek(t.Context(), req)
			if err == nil && dec.Allowed {
				count++
				err = n.Charge(t.Context(), req)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		counts = append(counts, count)
	}
	return counts
}

func gainOfMadeUpTokens(t *testing.T, text string, p *compiled.Policy) (gain int) {
	without := admitted(t, text, p, func(int) string { return "" })
	for l, with := range admitted(t, text, p, func(i int) string { return fmt.Sprint("made-up-", i) }) {
		gain += max(0, with-without[l])
	}
	return gain
}

func TestMadeUpTokensGainNothingUnderTheSamples(t *testing.T) {
	eachSample(t, func(t *testing.T, text string, p *compiled.Policy) {
		if gain := gainOfMadeUpTokens(t, text, p); gain > 0 {
			t.Errorf("they gain %d requests under\n%s", gain, text)
		}
	})
}

func TestAnUnsafePolicyShows(t *testing.T) {
	const text = "limits: [{name: api, by: token, rate: 10/min}]"
	var log bytes.Buffer
	n := nodetest.New(t, nodetest.Config{Policy: text, Node: node.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}}).Node(0)
	if got := strings.Count(log.String(), "made-up token"); got != 1 {
		t.Errorf("%d warnings in the log:\n%s", got, &log)
	}
	p, _ := policy.Parse([]byte(text))
	ready, _ := compiled.Compile(p)
	if gain := gainOfMadeUpTokens(t, text, ready); gain != 290 {
		t.Errorf("made-up tokens gain %d, want 290", gain)
	}
	p.Limits[0].Rate = policy.PerMinute(20)
	if _, err := n.SetPolicy(p, ""); err != nil || strings.Count(log.String(), "made-up token") != 2 {
		t.Errorf("after a change: %v\n%s", err, &log)
	}
}

package policy

import (
	"fmt"
	"strings"
	"testing"
)

// crowded returns invalid policies that repeat a tiny entry n times, or as often as fits.
func crowded(n int) map[string]string {
	fill := func(before, entry, after string) string {
		return before + strings.Repeat(entry, min(n, (MaxSize-200)/len(entry))) + after
	}
	tokens := []byte(oneLimit + "clients:\n tokens:\n")
	for i := range min(n/6, maxEntries) {
		tokens = fmt.Appendf(tokens, "  %x: a\n", i)
	}
	return map[string]string{
		"flow list":    fill("limits: [", "a,", "]"),
		"flow mapping": fill("limits: {", "a,", "}"),
		"pairs":        fill("limits: [", "a: b,", "]"),
		"block list":   fill("limits:\n", "-\n", ""),
		"keys":         fill("", "a:\n", ""),
		"bare keys":    fill("", "?\n", ""),
		"comments":     fill("", "#\n", "a"),
		"documents":    fill("", "---\n", "a"),
		"words":        fill("limits: [{name: a, match: {methods: ", "a ", "}}]"),
		"clients":      fill("limits: [{name: a}]\nexempt: {clients: [", "a,", "]}"),
		"aliases":      "limits: [{name: a, exempt: &e {clients: [" + strings.Repeat("a,", 1000) + "]}}" + strings.Repeat(",{exempt: *e}", n/1010) + "]",
		"tokens":       string(tokens),
	}
}

func TestTooManyEntries(t *testing.T) {
	for name, text := range crowded(maxEntries + maxEntries/50) {
		want := "400,000"
		if name == "tokens" {
			want = tooLargeWritten
		}
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v; want the cap", name, err)
		}
	}
}

func TestCountEntries(t *testing.T) {
	for text, want := range map[string]int{
		"a: b\nc: d\n": 2, "- a-b\n- 2001:db8::1\n": 2, `{"a": 1, "b":2}`: 2, "a: [b, c]\n": 3, "sha256:00: pro": 1,
	} {
		if got := countEntries([]byte(text)); got != want {
			t.Errorf("%q has %d entries, want %d", text, got, want)
		}
	}
}

// BenchmarkRefuse shows the cost of a refusal far past the cap on entries, and just below it.
func BenchmarkRefuse(b *testing.B) {
	for _, n := range []int{MaxSize / 2, maxEntries - 20} {
		for name, text := range crowded(n) {
			b.Run(fmt.Sprintf("%s/%d", name, n), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if _, err := Parse([]byte(text)); err == nil {
						b.Fatal("it is accepted")
					}
				}
			})
		}
	}
}

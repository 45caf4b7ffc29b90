package policy

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// crowded returns invalid policies that repeat a tiny entry n times, or as often as fits.
func crowded(n int) map[string]string {
	fill := func(before, entry, after string) string {
		return before + strings.Repeat(entry, min(n, (MaxSize-200)/len(entry))) + after
	}
	return map[string]string{
		"flow list":       fill("limits: [", "a,", "]"),
		"unclosed list":   fill("limits: [", "a,", ""),
		"bare list":       fill("[", "a,", "]"),
		"flow mapping":    fill("limits: {", "a,", "}"),
		"pairs":           fill("limits: [", "a: b,", "]"),
		"block list":      fill("limits:\n", "-\n", ""),
		"keys":            fill("", "a:\n", ""),
		"bare keys":       fill("", "?\n", ""),
		"second document": fill(oneLimit+"---\n[", "a,", "]"),
		"clients":         fill("limits: [{name: a}]\nexempt: {clients: [", "a,", "]}"),
		"addresses":       fill("limits: [{exempt: {addresses: [", "a,", "]}}]"),
		"paths":           fill("limits: [{match: {paths: [", "/,", "]}}]"),
		"plans":           fill("limits: [{plans: {", "a,", "}}]"),
		"costs":           fill("limits: [{costs: [", "{},", "]}]"),
		"priorities":      fill("priorities: [", "{},", "]"),
	}
}

func TestTheHeadShowsTheFault(t *testing.T) {
	for name, text := range crowded(200) {
		if name != "paths" && headFault(cutHead([]byte(text), 100)) == nil { // only many paths are a fault
			t.Errorf("%s: the head shows no fault", name)
		}
	}
}

func TestNoHeadOfAValidPolicyHasAFault(t *testing.T) {
	many := func(format string) (text string) {
		for i := range 2 * fewNodes {
			text += fmt.Sprintf(format, i)
		}
		return text
	}
	token := strings.Repeat("t", maxName+1)
	texts := []string{
		"limits: [{plans: {" + many("p%d: 5, ") + "}, concurrency: 2, name: a}]",
		"limits: [{<<: {rate: bad}, exempt: {clients: [" + many("c%d, ") + "]}, rate: 1/s, name: a, ban: {up_to: 1h, for: 1m}}]",
		"limits: [{costs: [{match: {paths: [" + many("/%d, ") + "]}, cost: 7}, {match: {path: /}, cost: 9}], rate: 9/s, name: a}]",
		"priorities: [{match: {hosts: [" + many("h%d, ") + "]}, priority: low}]\n" + oneLimit,
		"exempt: {clients: [" + token + many(", c%d") + "]}\n" + oneLimit + "clients: {tokens: {" + token + ": pro}}",
		"limits:\n- name: a # [one, {two\n  exempt:\n    clients:\n" + many("    - \"c, %d: [\"\n") + "  rate: 1/s\n",
	}
	files, _ := filepath.Glob("../../testdata/policies/*.*") // the pattern is sound
	for _, file := range files {
		text, _ := os.ReadFile(file) // Parse refuses what was not read
		texts = append(texts, string(text))
	}
	for _, text := range texts {
		mustCompile(t, text)
		for n := 1; cutHead([]byte(text), n) != nil; n++ {
			if head := cutHead([]byte(text), n); headFault(head) != nil {
				t.Fatalf("%v in\n%s", headFault(head), head)
			}
		}
	}
}

// BenchmarkRefuse shows the cost of a refusal at the size limit, and with no head read first.
func BenchmarkRefuse(b *testing.B) {
	for _, n := range []int{MaxSize / 2, crowdedEntries - 20} {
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

package mistakes

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestAFloodIsCountedWholeInBoundedMemory(t *testing.T) {
	var out bytes.Buffer
	l := New(slog.New(slog.NewTextHandler(&out, nil)))
	const kinds, values = 100, 100
	for i := range kinds * values {
		l.Report(fmt.Sprint("kind", i%kinds), fmt.Sprint(i, strings.Repeat("x", 1000)), "advice")
	}
	var sum uint64
	for _, count := range l.Counts() {
		sum += count
	}
	lines := strings.Count(out.String(), "\n")
	if sum != kinds*values || len(l.Counts()) > len(ownKinds)+maxKinds || lines > (maxKinds+1)*maxValues || out.Len() > lines*(maxValue+100) {
		t.Errorf("%d counted under %d kinds, in %d lines of %d bytes", sum, len(l.Counts()), lines, out.Len())
	}
}

// Prometheus sees no increase in a series that is born at 1.
func TestEveryKindInTheDocsStartsAtZero(t *testing.T) {
	counts, found := New(slog.Default()).Counts(), map[string]bool{}
	for _, page := range []string{"monitoring", "api", "envoy"} {
		text, err := os.ReadFile("../../../docs/" + page + ".md")
		if err != nil {
			t.Fatal(err)
		}
		// The problems' table has a third column.
		for _, table := range regexp.MustCompile("(?m)^\\| `?kind`? \\|[^|]*\\|\n(\\|.*\n)+").FindAllString(string(text), -1) {
			for _, row := range strings.Split(strings.TrimSpace(table), "\n")[2:] {
				for _, kind := range regexp.MustCompile("`(\\w+[a-z])`").FindAllStringSubmatch(strings.Split(row, "|")[1], -1) {
					found[kind[1]] = true
				}
			}
		}
	}
	for kind := range found {
		if count, listed := counts[kind]; !listed || count != 0 {
			t.Errorf("%s does not start at 0: add it to ownKinds", kind)
		}
	}
	for kind := range counts {
		if !found[kind] {
			t.Errorf("%s is in no table of the docs", kind)
		}
	}
}

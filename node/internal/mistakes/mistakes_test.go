package mistakes

import (
	"bytes"
	"fmt"
	"log/slog"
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
	if sum != kinds*values || len(l.Counts()) > maxKinds+1 || lines > (maxKinds+1)*maxValues || out.Len() > lines*(maxValue+100) {
		t.Errorf("%d counted under %d kinds, in %d lines of %d bytes", sum, len(l.Counts()), lines, out.Len())
	}
}

package replay

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/accesslog"
)

func TestProgressCountsCompressedBytes(t *testing.T) {
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	if _, err := io.WriteString(w, strings.Repeat(at(0, "192.0.2.1"), 100)); err != nil {
		t.Fatal(err)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "access.log.gz")
	if err := os.WriteFile(path, zipped.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })

	m := newMeter(file, &progress{})
	if _, err := accesslog.Read(m, accesslog.Options{Policy: compile(t, oneLimit("rate: 1/min"))}); err != nil {
		t.Fatal(err)
	}
	if want := int64(zipped.Len()); m.done != want || m.size != want {
		t.Errorf("read %d of %d bytes, want all %d", m.done, m.size, want)
	}
}

package statedir

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"
)

func writing(text string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	}
}

func into(text *string) func(io.Reader) error {
	return func(r io.Reader) error {
		b, err := io.ReadAll(r)
		*text = string(b)
		return err
	}
}

func frame(t *testing.T, text string) []byte {
	t.Helper()
	var buf bytes.Buffer
	if err := WriteFrame(&buf, writing(text)); err != nil {
		t.Fatal(err)
	}
	return buf.Bytes()
}

func TestFrameRoundTrip(t *testing.T) {
	for _, size := range []int{0, 1, bufferSize - headerSize, 3*bufferSize + 1} {
		want, got := string(bytes.Repeat([]byte("x"), size)), "not called"
		b := frame(t, want)
		if err := ReadFrame(bytes.NewReader(b), int64(len(b)), into(&got)); err != nil || got != want {
			t.Errorf("size %d: got %d bytes, %v", size, len(got), err)
		}
	}
}

func TestEveryFlipAndCutIsRefusedUnread(t *testing.T) {
	good := frame(t, "some counts")
	bad := [][]byte{append(slices.Clone(good), 0), append(slices.Clone(good), good...)}
	for i := range good {
		bad = append(bad, good[:i])
		for bit := range 8 {
			b := slices.Clone(good)
			b[i] ^= 1 << bit
			bad = append(bad, b)
		}
	}
	for _, b := range bad {
		err := ReadFrame(bytes.NewReader(b), int64(len(b)), func(io.Reader) error { return errors.New("payload was read") })
		if !errors.Is(err, errDamaged) && !errors.Is(err, errNewer) {
			t.Errorf("%q: %v", b, err)
		}
	}
}

type fullDisk struct{ room int }

var errFull = errors.New("no space left")

func (d *fullDisk) Write(p []byte) (int, error) {
	n := min(len(p), d.room)
	if d.room -= n; n < len(p) {
		return n, errFull
	}
	return n, nil
}

func TestFullDiskIsReportedEvenIfPayloadIgnoresIt(t *testing.T) {
	const size = 2 * bufferSize
	for _, room := range []int{0, bufferSize, headerSize + size, headerSize + size + trailerSize - 1} {
		err := WriteFrame(&fullDisk{room}, func(w io.Writer) error {
			_, _ = w.Write(make([]byte, size))
			return nil
		})
		if !errors.Is(err, errFull) {
			t.Errorf("room for %d bytes: %v", room, err)
		}
	}
}

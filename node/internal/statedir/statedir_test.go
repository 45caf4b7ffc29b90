package statedir

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string) *Dir {
	t.Helper()
	d, err := Open(path)
	must(t, err)
	t.Cleanup(func() { must(t, d.Close()) })
	return d
}

func wantSnapshot(t *testing.T, d *Dir, want string) {
	t.Helper()
	got := "none"
	if err := d.Load(into(&got)); err != nil || got != want {
		t.Fatalf("loaded %q, %v; want %q", got, err, want)
	}
	if _, err := os.Stat(d.file(tempName)); err == nil {
		t.Fatal("a temporary file is left")
	}
}

func TestSnapshotOutlivesClose(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "folder")
	d := open(t, path)
	wantSnapshot(t, d, "none")
	must(t, d.Save(writing("first")))
	must(t, d.Save(writing("second")))
	if _, err := Open(path); !errors.Is(err, ErrLocked) {
		t.Fatalf("second Open: %v", err)
	}
	must(t, d.Close())
	if err := d.Save(writing("late")); !errors.Is(err, errClosed) {
		t.Fatalf("Save after Close: %v", err)
	}
	wantSnapshot(t, open(t, path), "second")
}

func TestOpenNamesTheFlag(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, nil, 0o600))
	if _, err := Open(path); err == nil || !strings.Contains(err.Error(), "-state-dir") {
		t.Fatalf("Open of a file: %v", err)
	}
}

func TestFailedSaveKeepsTheOldSnapshot(t *testing.T) {
	d := open(t, t.TempDir())
	must(t, d.Save(writing("old")))
	err := d.Save(func(w io.Writer) error {
		_, _ = w.Write(make([]byte, 2*bufferSize))
		return errFull
	})
	if !errors.Is(err, errFull) {
		t.Fatalf("Save: %v", err)
	}
	wantSnapshot(t, d, "old")
}

func TestUnloadableFilesAreEachKept(t *testing.T) {
	d := open(t, t.TempDir())
	newer := frame(t, "counts")
	newer[headerSize-1]++
	errPayload := errors.New("bad payload")
	kept := map[string][]byte{}
	for _, c := range []struct {
		content []byte
		cause   error
	}{{nil, errDamaged}, {frame(t, "counts")[:26], errDamaged}, {newer, errNewer}, {frame(t, "whole"), errPayload}} {
		must(t, os.WriteFile(d.file(snapshotName), c.content, 0o600))
		err := d.Load(func(io.Reader) error { return errPayload })
		if !errors.Is(err, ErrSetAside) || !errors.Is(err, c.cause) {
			t.Fatalf("Load: %v; want %v, set aside", err, c.cause)
		}
		_, quoted, _ := strings.Cut(err.Error(), "set aside as ")
		path, err := strconv.Unquote(quoted)
		must(t, err)
		kept[path] = c.content
		wantSnapshot(t, d, "none")
		must(t, d.Save(writing("fresh")))
	}
	if len(kept) != 4 {
		t.Errorf("4 files were set aside under %d names", len(kept))
	}
	for path, want := range kept {
		if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s holds %q, %v; want %q", path, got, err, want)
		}
	}
}

func TestSaveFirstMovesWhatLoadCouldNot(t *testing.T) {
	d := open(t, t.TempDir())
	must(t, os.WriteFile(d.file(snapshotName), []byte("damaged"), 0o600))
	d.unloaded = true
	must(t, d.Save(writing("fresh")))
	wantSnapshot(t, d, "fresh")
	if kept, _ := filepath.Glob(d.file("snapshot.set-aside-*")); len(kept) != 1 || d.unloaded {
		t.Errorf("kept %q", kept)
	}
}

func TestKillDuringSave(t *testing.T) {
	const childEnv = "STATEDIR_TEST_CHILD"
	if path := os.Getenv(childEnv); path != "" {
		d := open(t, path)
		must(t, d.Save(writing("old")))
		must(t, d.Save(func(w io.Writer) error {
			_, _ = w.Write(make([]byte, 2*bufferSize))
			fmt.Println("saving")
			_, err := os.Stdin.Read(make([]byte, 1))
			return err
		}))
		return
	}
	path := t.TempDir()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestKillDuringSave$")
	child.Env = append(os.Environ(), childEnv+"="+path)
	_, err := child.StdinPipe()
	must(t, err)
	out, err := child.StdoutPipe()
	must(t, err)
	must(t, child.Start())
	if line, err := bufio.NewReader(out).ReadString('\n'); line != "saving\n" {
		t.Fatalf("child said %q, %v", line, err)
	}
	if _, err := Open(path); !errors.Is(err, ErrLocked) {
		t.Errorf("Open beside another process: %v", err)
	}
	must(t, child.Process.Kill())
	_ = child.Wait()
	_, err = os.Stat(filepath.Join(path, tempName))
	must(t, err)
	wantSnapshot(t, open(t, path), "old")
}

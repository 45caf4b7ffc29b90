// Package statedir keeps one snapshot in a folder that one node owns.
//
// After a crash or a failed write the folder holds the old snapshot or the new
// one, whole. A snapshot that could not be loaded is never overwritten.
package statedir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

const (
	snapshotName = "snapshot"
	// One fixed name is enough, since the lock allows one writer.
	tempName = "snapshot.tmp"
	lockName = "lock"
)

var (
	// ErrLocked means that another node, in this process or another, has the folder open.
	ErrLocked = errors.New("in use by another node")
	// ErrSetAside means that a snapshot could not be loaded and was moved out of the way.
	// The folder is usable, and now holds no snapshot.
	ErrSetAside = errors.New("set aside")

	errClosed = errors.New("state folder is closed")
)

// Dir is an open state folder. Its methods run one at a time.
type Dir struct {
	path string
	lock *flock.Flock

	mu     sync.Mutex
	closed bool
	// unloaded is set while the folder holds a snapshot that could not be loaded.
	unloaded bool
}

// Open creates the folder if need be, and locks it until Close or the end of the process.
func Open(dir string) (*Dir, error) {
	path, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(path, 0o700)
	}
	d := &Dir{path: path, lock: flock.New(filepath.Join(path, lockName))}
	locked := false
	if err == nil {
		locked, err = d.lock.TryLock()
	}
	if err != nil {
		return nil, fmt.Errorf("-state-dir %q: %w; name a folder that this user can write to", dir, err)
	}
	if !locked {
		return nil, fmt.Errorf("-state-dir %q is %w: give each node a folder of its own", dir, ErrLocked)
	}
	if err := os.Remove(d.file(tempName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, errors.Join(fmt.Errorf("-state-dir %q: remove an unfinished snapshot: %w", dir, err), d.lock.Unlock())
	}
	return d, nil
}

func (d *Dir) file(name string) string { return filepath.Join(d.path, name) }

// Save replaces the snapshot with what payload writes. Call Load first: Save
// protects only a file that Load has failed on.
func (d *Dir) Save(payload func(io.Writer) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return errClosed
	}
	if d.unloaded {
		if _, err := d.setAside(); err != nil {
			return fmt.Errorf("not saving over a snapshot that could not be loaded or moved: %w", err)
		}
	}
	if err := d.replace(payload); err != nil {
		_ = os.Remove(d.file(tempName)) // frees a full disk; failing that, the next Save or Open does
		return fmt.Errorf("writing a snapshot to -state-dir: %w", err)
	}
	return nil
}

func (d *Dir) replace(payload func(io.Writer) error) error {
	f, err := os.OpenFile(d.file(tempName), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err = WriteFrame(f, payload); err == nil {
		err = f.Sync()
	}
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), d.file(snapshotName)); err != nil {
		return err
	}
	// Windows and some file systems cannot sync a folder. There a power cut
	// may bring back the previous snapshot, which is still whole.
	if dir, err := os.Open(d.path); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
	return nil
}

// Load verifies the snapshot and then passes its content to payload. With no
// snapshot it returns nil and does not call payload. If the file is unreadable,
// damaged or newer, or payload fails, the error is ErrSetAside. Any other
// error means that the file could not be moved, and Save fails until it can be.
func (d *Dir) Load(payload func(io.Reader) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	cause := d.read(payload)
	if cause == nil {
		return nil
	}
	path, err := d.setAside()
	if err != nil {
		return fmt.Errorf("snapshot %q not loaded (%w), and not moved: %w", d.file(snapshotName), cause, err)
	}
	return fmt.Errorf("snapshot not loaded (%w); it is %w as %q", cause, ErrSetAside, path)
}

func (d *Dir) read(payload func(io.Reader) error) error {
	f, err := os.Open(d.file(snapshotName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return ReadFrame(f, info.Size(), payload)
}

// setAside only renames, so it works on a full disk.
func (d *Dir) setAside() (path string, err error) {
	path = d.file(fmt.Sprintf("%s.set-aside-%s-%d", snapshotName, time.Now().UTC().Format("20060102T150405Z"), rand.Uint32()))
	if err = os.Rename(d.file(snapshotName), path); errors.Is(err, fs.ErrNotExist) {
		err = nil // the operator has taken it away
	}
	d.unloaded = err != nil
	return path, err
}

// Close waits for a Save in progress and releases the folder. It may be repeated.
func (d *Dir) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	// The lock file stays: removing it would let two nodes lock different files of one name.
	return d.lock.Unlock()
}

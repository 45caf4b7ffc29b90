package node

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/internal/ops"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const (
	// A file counts once it has been the same for stillFor, since the first half
	// of a policy is often a valid policy.
	stillFor = 400 * time.Millisecond
	// A file is read this often while it changes, and otherwise every
	// filePollEvery, for file systems that send no events.
	fileSettleEvery = 50 * time.Millisecond
	filePollEvery   = 2 * time.Second
)

// policyFile is the node's own file. It does not change after open.
type policyFile struct {
	name, path string // as given, and absolute
	regular    bool   // not a pipe, which can be read only once
	atStart    fileState
	watching   sync.WaitGroup
}

// fileState tells one result of reading the file from another.
type fileState struct {
	sum   [sha256.Size]byte
	fault string
}

func stateOf(data []byte, err error) fileState {
	if err != nil {
		return fileState{fault: err.Error()}
	}
	return fileState{sum: sha256.Sum256(data)}
}

func (f *policyFile) open(name string) (*compiled.Policy, error) {
	path, err := filepath.Abs(name)
	if err != nil {
		return nil, fmt.Errorf("reading the policy: %w", err)
	}
	info, err := os.Stat(path)
	*f = policyFile{name: name, path: path, regular: err == nil && info.Mode().IsRegular()}
	data, err := f.read()
	f.atStart = stateOf(data, err)
	return f.compile(data, err)
}

func (f *policyFile) read() ([]byte, error) {
	file, err := os.Open(f.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var data bytes.Buffer
	_, err = data.ReadFrom(io.LimitReader(file, policy.MaxSize+1))
	return data.Bytes(), err
}

func (f *policyFile) compile(data []byte, readErr error) (*compiled.Policy, error) {
	if readErr != nil {
		return nil, fmt.Errorf("reading the policy: %w", readErr)
	}
	p, err := ops.Compile(data)
	if fault, ok := errors.AsType[*policy.Error](err); ok {
		fault.File = f.name
	}
	return p, err
}

// notifier watches the file's folder, since editors and Kubernetes replace a file
// rather than write to it. It also watches the folder of a link's target.
func (f *policyFile) notifier() (w *fsnotify.Watcher, concerns func(fsnotify.Event) bool, err error) {
	if w, err = fsnotify.NewWatcher(); err != nil {
		return nil, nil, err
	}
	if err := w.Add(filepath.Dir(f.path)); err != nil {
		return nil, nil, errors.Join(err, w.Close())
	}
	target, err := filepath.EvalSymlinks(f.path)
	if err == nil {
		_ = w.Add(filepath.Dir(target)) // failing that, the poll finds changes
	}
	return w, func(e fsnotify.Event) bool {
		name := filepath.Base(e.Name)
		return name == filepath.Base(f.path) || name == filepath.Base(target) || strings.HasPrefix(name, "..")
	}, nil
}

// taker acts on a policy file's content, or on the fault that reading it has ended in.
type taker func(p *compiled.Policy, fault error, force bool) error

// startWatching gives each new content of the file to take, once it is still, until stop is closed.
func (f *policyFile) startWatching(log *slog.Logger, stop <-chan struct{}, take taker) {
	if f.regular {
		f.watching.Go(func() { f.watch(log, stop, take) })
	}
}

func (f *policyFile) watch(log *slog.Logger, stop <-chan struct{}, take taker) {
	var events <-chan fsnotify.Event
	var faults <-chan error
	w, concerns, err := f.notifier()
	if err == nil {
		defer w.Close()
		events, faults = w.Events, w.Errors
	} else {
		log.Warn("cannot watch the policy file; polling it instead", "every", filePollEvery, "error", err)
	}

	taken, latest, since := f.atStart, f.atStart, time.Now()
	timer, soon := time.NewTimer(0), true // it may have changed before the watch began
	defer timer.Stop()
	for {
		select {
		case <-stop:
			return
		case err := <-faults:
			log.Debug("events of the policy file were lost; the poll makes up for them", "error", err)
		case e := <-events:
			if concerns(e) && !soon {
				soon = true
				timer.Reset(fileSettleEvery / 5)
			}
		case <-timer.C:
			data, err := f.read()
			if state := stateOf(data, err); state != latest {
				latest, since = state, time.Now()
			} else if state != taken && time.Since(since) >= stillFor {
				taken = state
				p, fault := f.compile(data, err)
				_ = take(p, fault, false) // it logs and counts a fault
			}
			soon = latest != taken
			if soon {
				timer.Reset(fileSettleEvery)
			} else {
				timer.Reset(filePollEvery)
			}
		}
	}
}

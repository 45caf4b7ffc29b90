package node

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/node/internal/statedir"
)

// State is a database that holds one value for each cluster. Package sqlstate has one for
// PostgreSQL. Each write gives the value a new revision, and revision 0 means that there is none.
type State interface {
	// Load returns the value and its revision. It may leave out the value if that is have.
	Load(ctx context.Context, cluster string, have int64) (value []byte, revision int64, err error)
	// Save replaces the whole value if its revision is still old, and reports whether it has.
	Save(ctx context.Context, cluster string, value []byte, old, next int64) (saved bool, err error)
}

const (
	// savedDocument holds the time at which the last write began. Its author is the writer.
	savedDocument = "saved"

	// These bound the wait for the database in Start, in Close, and in between.
	startPatience = 5 * time.Second
	closePatience = 10 * time.Second
	writePatience = 30 * time.Second
)

var errOvertaken = errors.New("another member has written meanwhile")

// keeper keeps what must outlast the cluster in a State, as a snapshot of only that.
//
// There is no election. The member that wrote last writes again within the interval, and tells
// the rest, who would write a little later. A write replaces only the revision that its member
// has merged, so nothing is lost when two write, as the sides of a partition do.
type keeper struct {
	*saver
	state    State
	cluster  string
	interval time.Duration

	// whole says that the table has what the database had, from there or through a peer.
	whole atomic.Bool

	// The rest belongs to Start, then to the loop, and then to Close.
	read     bool
	revision int64 // the last that was merged or written
	size     int   // of that revision
}

// restore merges the database. If that is down the node starts without, and goes on trying.
func (k *keeper) restore(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	k.report(k.merge(ctx))
}

// merge reads the database, unless it is as this member last saw it.
func (k *keeper) merge(ctx context.Context) error {
	value, revision, err := k.state.Load(ctx, k.cluster, k.revision)
	if err != nil {
		return err
	}
	if revision != 0 && revision != k.revision {
		var docs []gossip.Document
		err := statedir.ReadFrame(bytes.NewReader(value), int64(len(value)), func(r io.Reader) (err error) {
			// Every member makes a first read of its own. What a later one brings, only this one has.
			docs, err = k.replica.Engine.ReadLasting(k.clock.now(), r, k.read)
			return err
		})
		if err != nil {
			return fmt.Errorf("the state of cluster %q cannot be merged, and is left as it is: %w", k.cluster, err)
		}
		k.size = len(value)
		k.replica.Settings.FollowSaved(k.clock.now(), docs)
		k.replica.Engine.NarrowGaps(k.clock.now())
	}
	k.read = true
	k.revision = revision
	k.whole.Store(true)
	return nil
}

// save merges the database and then replaces it, unless that shows a stopped node to have an heir.
func (k *keeper) save(ctx context.Context) error {
	if err := k.merge(ctx); err != nil || k.replica.Engine.HasHeir() {
		return err
	}
	e, began := k.replica.Engine, k.clock.now()
	value := bytes.NewBuffer(make([]byte, 0, k.size+k.size/8))
	if err := statedir.WriteFrame(value, func(w io.Writer) error { return e.WriteLasting(began, w) }); err != nil {
		return err
	}
	next := 1 + rand.Int64N(1<<62) // not a count, which would repeat after a backup is restored
	saved, err := k.state.Save(ctx, k.cluster, value.Bytes(), k.revision, next)
	if err != nil {
		return err
	}
	if !saved {
		return errOvertaken
	}
	k.revision = next
	k.size = value.Len()
	k.results.WithLabelValues("written").Inc()
	// If the documents are full, the peers write too, which is only wasteful.
	_ = e.Put(k.clock.now(), savedDocument, strconv.AppendInt(nil, e.Time(began), 10), 0)
	return nil
}

func (k *keeper) report(err error) {
	k.note(err, "the state database is failing; checks are not affected, and nothing is lost while a node runs", "the state database works again")
}

// setReady comes just before the node is ready.
func (k *keeper) setReady() {
	e := k.replica.Engine
	if e.Inherited() && e.Document(savedDocument).Value != nil {
		k.whole.Store(true) // it descends from that of a writer, which had merged the database
	}
}

func (k *keeper) run(ls *loops) {
	// Each member waits differently for a writer that has failed, so that one takes over.
	delay := k.interval/8 + rand.N(k.interval/8+1)
	k.whenRested(ls, func() time.Duration {
		work := k.merge
		if k.read {
			if wait := k.untilDue(delay); wait > 0 {
				return wait
			}
			work = k.save
		}
		k.attempt(ls.ctx, work)
		return 0
	})
}

// untilDue returns how long this member may wait before it writes.
func (k *keeper) untilDue(delay time.Duration) time.Duration {
	if !k.replica.Ready() {
		return k.interval // it is woken when it is ready
	}
	e := k.replica.Engine
	last := e.Document(savedDocument)
	writer := slices.Index(e.MemberIDs(), last.Author) // 0 for this member, and -1 for none
	// A writer hears of every change, and saves it.
	if k.unsaved.Swap(false) && writer <= 0 {
		return 0
	}
	if writer == 0 {
		delay = 0
	}
	began, _ := strconv.ParseInt(string(last.Value), 10, 64) // with no document, a write is long due
	wait := min(k.interval, k.interval*3/4+delay-time.Duration(e.Time(k.clock.now())-began))
	if wait > 0 && writer > 0 {
		k.report(nil) // a peer is saving for this one
	}
	return wait
}

func (k *keeper) attempt(ctx context.Context, work func(context.Context) error) {
	began := k.clock.now()
	limited, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	err := work(limited)
	rest := min(stateRest, k.interval/2)
	if err == nil {
		// A run of changes must not keep the database busy.
		rest = max(rest, min(4*k.clock.since(began), k.interval/2))
	} else {
		k.unsaved.Store(true)
	}
	k.notBefore = k.clock.now() + int64(rest)
	if ctx.Err() == nil && !errors.Is(err, errOvertaken) {
		k.report(err)
	}
}

// saveLast is for a node that has left, and whose loops have stopped.
func (k *keeper) saveLast() error {
	if k.replica.Engine.HasHeir() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), closePatience)
	defer cancel()
	err := errOvertaken
	for errors.Is(err, errOvertaken) && ctx.Err() == nil {
		err = k.save(ctx)
	}
	if err != nil {
		return fmt.Errorf("the last counts were not saved to the state database: %w", err)
	}
	return nil
}

// failure returns why the last attempt failed, or nil. The keeper may be nil.
func (k *keeper) failure() error {
	if k == nil {
		return nil
	}
	if fault := k.fault.Load(); fault != nil {
		return *fault
	}
	return nil
}

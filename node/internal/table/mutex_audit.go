//go:build audit

package table

import (
	"runtime"
	"sync"
)

// mutex is a shard's lock under `make audit`. It panics if the process has allocated while it
// was held, so it suits only tests that run on one goroutine, with GOMAXPROCS=1.
type mutex struct {
	mu      sync.Mutex
	mallocs uint64
}

var memory runtime.MemStats

func mallocs() uint64 {
	runtime.ReadMemStats(&memory)
	return memory.Mallocs
}

func (m *mutex) Lock() {
	runtime.Gosched() // or what the test runner has left to do might be done, and counted, meanwhile
	m.mu.Lock()
	m.mallocs = mallocs()
}

func (m *mutex) Unlock() {
	if mallocs() != m.mallocs {
		panic("an allocation under a shard's lock")
	}
	m.mu.Unlock()
}

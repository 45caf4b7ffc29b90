package transport

import "sync"

// maxDrained keeps a stream of packets from holding up a caller for long.
const maxDrained = 256

// drainer reads the socket on a caller's goroutine, beside the usual reader.
type drainer struct {
	mu           sync.Mutex
	buf, scratch [2 * maxDatagram]byte
	stopped      bool
}

// Drain delivers the datagrams that have already arrived, or the first 256. A process
// that has been short of CPU calls it before it takes silence for an answer, since
// its reader may simply not have run yet.
//
// It stops early once done, which may be nil, is closed. The Handler must not call it.
// On systems other than Unix it does nothing.
func (t *Transport) Drain(done <-chan struct{}) {
	d := &t.drainer
	d.mu.Lock()
	defer d.mu.Unlock()
	for i := 0; i < maxDrained && !d.stopped; i++ {
		select {
		case <-done:
			return
		default:
		}
		n, from, ok := readNow(t.sockets.udp, d.buf[:])
		if !ok {
			return
		}
		t.sockets.deliver(t.roster, d.scratch[:], d.buf[:n], from)
	}
}

func (d *drainer) stop() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stopped = true
}

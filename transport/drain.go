package transport

import "sync"

// maxDrained keeps a stream of packets from holding up a caller for long.
const maxDrained = 256

// inbox is held from reading a datagram until it has been delivered. So the usual reader
// and Drain keep the order of arrival, and a request cannot overtake word of a freed slot.
type inbox struct {
	sync.Mutex
	buf, scratch [2 * maxDatagram]byte
	stopped      bool // for Drain
}

// Drain delivers the datagrams that have already arrived, or the first 256. A process
// that has been short of CPU calls it before it takes silence for an answer, since
// its reader may simply not have run yet.
//
// It stops early once done, which may be nil, is closed. The Handler must not call it.
// On systems other than Unix it does nothing.
func (t *Transport) Drain(done <-chan struct{}) {
	in := &t.sockets.inbox
	in.Lock()
	defer in.Unlock()
	for i := 0; i < maxDrained && !in.stopped; i++ {
		select {
		case <-done:
			return
		default:
		}
		if !t.sockets.receiveNow(t.roster) {
			return
		}
	}
}

func (in *inbox) stop() {
	in.Lock()
	defer in.Unlock()
	in.stopped = true
}

//go:build unix

package transport

import (
	"testing"
	"time"
)

// stuck keeps the usual reader in Receive, as a lack of CPU would.
type stuck struct {
	*recorder
	entered, release chan struct{}
}

func (s stuck) Receive(msg []byte) {
	if string(msg) == "stall" {
		close(s.entered)
		<-s.release
	}
	s.recorder.Receive(msg)
}

func TestDrainDeliversWhatTheReaderHasNotReached(t *testing.T) {
	t.Parallel()
	sender, h := start(t, Config{}), newRecorder(t)
	receiver := startWith(t, Config{Join: []string{sender.Addr()}}, h)
	eventually(t, "the two have met", func() bool { return len(sender.Members()) == 2 })
	must(t, receiver.sockets.udp.SetReadDeadline(time.Unix(1, 0))) // the usual reader gets nothing more
	must(t, sender.Send(receiver.set.ID, []byte("claim")))
	eventually(t, "Drain delivers it", func() bool {
		receiver.Drain(nil)
		return h.got([]byte("claim"))
	})
}

func TestDrainDoesNotOvertakeTheReader(t *testing.T) {
	t.Parallel()
	sender := start(t, Config{})
	h := stuck{newRecorder(t), make(chan struct{}), make(chan struct{})}
	receiver := startWith(t, Config{Join: []string{sender.Addr()}}, h)
	eventually(t, "the two have met", func() bool { return len(sender.Members()) == 2 })
	must(t, sender.Send(receiver.set.ID, []byte("stall")))
	select {
	case <-h.entered:
	case <-time.After(30 * time.Second):
		t.Fatal("the first message never came")
	}
	must(t, sender.Send(receiver.set.ID, []byte("claim")))
	time.AfterFunc(50*time.Millisecond, func() { close(h.release) })
	eventually(t, "the second is delivered", func() bool {
		receiver.Drain(nil)
		return h.got([]byte("claim"))
	})
	if !h.got([]byte("stall")) {
		t.Error("the second message was delivered before the first")
	}
}

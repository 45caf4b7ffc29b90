package host

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// alarm rings on time. On Linux an idle Go process sleeps in whole milliseconds, so it
// fires a timer of 1.8 ms after 2.2 ms, which a held check cannot afford.
type alarm struct {
	fd   int
	file *os.File // nil if the system refused one; the loop's own timer then serves
}

func newAlarm() *alarm {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return new(alarm)
	}
	return &alarm{fd: fd, file: os.NewFile(uintptr(fd), "alarm")}
}

// listen calls ring each time that the alarm goes off, until it is closed.
func (a *alarm) listen(ring func()) {
	var count [8]byte
	for a.file != nil {
		if _, err := a.file.Read(count[:]); err != nil {
			return
		}
		ring()
	}
}

func (a *alarm) set(after time.Duration) {
	if a.file != nil {
		// A time of 0 would disarm it. If this fails, the loop's own timer is a little late.
		_ = unix.TimerfdSettime(a.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(max(1, after)))}, nil)
	}
}

func (a *alarm) close() {
	if a.file != nil {
		a.file.Close()
	}
}

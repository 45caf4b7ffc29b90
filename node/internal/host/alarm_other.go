//go:build !linux

package host

import "time"

// alarm does nothing where Go's own timers are finer than a millisecond.
type alarm struct{}

func newAlarm() *alarm { return nil }

func (*alarm) listen(func())     {}
func (*alarm) set(time.Duration) {}
func (*alarm) close()            {}

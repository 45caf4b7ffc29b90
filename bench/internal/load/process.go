package load

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
)

// Heap returns the bytes of the heap that are in use after a full collection.
func Heap() float64 {
	runtime.GC()
	runtime.GC() // a sync.Pool takes two
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}

// CPU returns the seconds of CPU that the process has used, the kernel's included.
func CPU() (float64, error) {
	r := prometheus.NewRegistry()
	r.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return Metric(r, "process_cpu_seconds_total", "")
}

// LoopbackBytes returns what the whole machine has sent over loopback, with all
// headers and acks. Only Linux tells.
func LoopbackBytes() (float64, error) {
	devices, err := os.ReadFile("/proc/net/dev")
	if err != nil {
		return 0, fmt.Errorf("counting bytes on the wire needs Linux: %w", err)
	}
	for line := range strings.Lines(string(devices)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "lo:" {
			return strconv.ParseFloat(fields[1], 64)
		}
	}
	return 0, errors.New("/proc/net/dev lists no loopback device")
}

// Metric returns the sum of the samples of a counter or a gauge. If label is not
// empty, it takes only those that have a label of that value.
func Metric(g prometheus.Gatherer, name, label string) (float64, error) {
	families, err := g.Gather()
	if err != nil {
		return 0, err
	}
	sum, found := 0.0, false
	for _, family := range families {
		if family.GetName() != name {
			continue
		}
		for _, m := range family.GetMetric() {
			wanted := label == ""
			for _, pair := range m.GetLabel() {
				wanted = wanted || pair.GetValue() == label
			}
			if wanted {
				sum, found = sum+m.GetCounter().GetValue()+m.GetGauge().GetValue(), true
			}
		}
	}
	if !found {
		return 0, fmt.Errorf("there is no metric %s{%s}", name, label)
	}
	return sum, nil
}

// Until calls look at an interval until it returns nil. If the patience or ctx ends
// first, it returns look's last complaint.
func Until(ctx context.Context, every, patience time.Duration, look func() error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := look()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(every):
		case <-ctx.Done():
			return fmt.Errorf("after waiting up to %v: %w", patience, err)
		}
	}
}

// FreeAddr returns a loopback address for a server that cannot pick its own port.
func FreeAddr() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return l.Addr().String(), l.Close()
}

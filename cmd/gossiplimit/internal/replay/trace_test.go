package replay

import "testing"

// The figures were counted by an independent script.
func TestTracesOnOneNode(t *testing.T) {
	for _, c := range []struct {
		log, rate, algorithm string
		refused, clients     int
	}{
		{"apache-2015.log", "10/min", "fixed-window", 1729, 79},
		{"apache-2015.log", "30/min", "fixed-window", 456, 31},
		{"nasa-1995.log", "5/min", "fixed-window", 750, 266},
		{"nasa-1995.log", "5/min", "sliding-log", 1307, 384},
		{"nasa-1995.log", "10/min", "sliding-log", 70, 42},
	} {
		t.Run(c.log+" "+c.rate+" "+c.algorithm, func(t *testing.T) {
			t.Parallel()
			rep := reportOf(t, oneLimit("by: ip, rate: "+c.rate+", algorithm: "+c.algorithm), trace(t, c.log))
			t.Logf("%d refused, of %d clients", rep.Refused, rep.RefusedClients)
			if rep.Refused != c.refused || rep.RefusedClients != c.clients {
				t.Errorf("want %d and %d", c.refused, c.clients)
			}
			want := map[string][2]int{"apache-2015.log": {10000, 1753}, "nasa-1995.log": {9999, 936}}[c.log]
			if got := [2]int{rep.Requests, rep.Clients}; got != want || rep.Skipped != 0 {
				t.Errorf("requests and clients: got %v, want %v; %d skipped", got, want, rep.Skipped)
			}
		})
	}
}

func TestDefaultAlgorithmIsNearTheExactLog(t *testing.T) {
	t.Parallel()
	const twoWindows = 474 // what the usual weighted counter gets wrong
	log := trace(t, "nasa-1995.log")
	exact := decisionsOf(t, oneLimit("by: ip, rate: 5/min, algorithm: sliding-log"), log)
	differ := 0
	for i, d := range decisionsOf(t, oneLimit("by: ip, rate: 5/min"), log) {
		if d.Allowed != exact[i].Allowed {
			differ++
		}
	}
	t.Logf("%d of %d requests are decided differently", differ, len(exact))
	if differ > twoWindows/3 {
		t.Errorf("want at most %d", twoWindows/3)
	}
}

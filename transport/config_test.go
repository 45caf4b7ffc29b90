package transport

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"testing"
)

// These tests stop at resolve, so nothing off loopback is bound, dialled or looked up.
func resolved(t *testing.T, cfg Config) (string, error) {
	cfg.lookup = func(_ context.Context, _, host string) ([]netip.Addr, error) {
		if host != "localhost" {
			return nil, fmt.Errorf("no such host %q", host)
		}
		return []netip.Addr{netip.IPv6Loopback(), netip.MustParseAddr("127.0.0.1")}, nil
	}
	s, err := cfg.resolve(t.Context())
	return fmt.Sprint(s.bind, " ", s.advertise, " ", s.seeds), err
}

func TestAddressesAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	for want, cfg := range map[string]Config{
		"127.0.0.1:7946 127.0.0.1:0 []":                               {},
		"127.0.0.1:80 127.0.0.1:0 []":                                 {Bind: "localhost:80"},
		"[::1]:7946 [::1]:0 [{::1 [7946]} {::1 [9]}]":                 {Bind: "[::1]", Join: []string{"::1", "[::1]:9"}},
		"127.0.0.1:7946 127.0.0.1:0 [{a [7946]} {b [1]} {c.svc [2]}]": {Join: []string{" a, b:1,,", "c.svc:2\n"}},
		"127.0.0.1:8000 127.0.0.1:0 [{a [7946 8000]} {b [1]}]":        {Bind: "127.0.0.1:8000", Join: []string{"a,b:1"}},
		"127.0.0.1:1 127.0.0.1:9 [{a [7946 9]}]":                      {Bind: "127.0.0.1:1", Advertise: "127.0.0.1:9", Join: []string{"a"}},
		"127.0.0.1:0 127.0.0.1:0 [{a [7946]}]":                        {Bind: "127.0.0.1:0", Join: []string{"a"}},
		"0.0.0.0:7946 192.0.2.1:0 [{192.0.2.2 [7946]}]":               {Bind: ":7946", Advertise: "192.0.2.1", Join: []string{"192.0.2.2"}, Insecure: true},
		"0.0.0.0:7946 192.0.2.1:17946 [{gossip.svc.test [53]}]":       {Bind: "0.0.0.0:7946", Advertise: "192.0.2.1:17946", Join: []string{"gossip.svc.test:53"}, KeyFile: "k"},
	} {
		if got, err := resolved(t, cfg); err != nil || got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
	// The outcome depends on the host's interfaces, but is never an address that peers cannot use.
	got, err := resolved(t, Config{Bind: ":7946", Insecure: true})
	if err == nil && strings.Count(got, "0.0.0.0:") != 1 || err != nil && !strings.Contains(err.Error(), "-gossip-advertise") {
		t.Errorf("every interface: %q, %v", got, err)
	}
}

func TestConfigErrorsNameTheFlag(t *testing.T) {
	t.Parallel()
	needsKey := []string{"-gossip-key-file", "-gossip-insecure", "gossiplimit keygen"}
	for _, c := range []struct {
		cfg  Config
		want []string
	}{
		{Config{Bind: ":7946"}, needsKey},
		{Config{Bind: "192.0.2.1"}, needsKey},
		{Config{Advertise: "192.0.2.1"}, needsKey},
		{Config{Bind: "7946"}, []string{"-gossip-bind", "host:port"}},
		{Config{Bind: "127.0.0.1:70000"}, []string{"-gossip-bind", "host:port"}},
		{Config{Bind: "nowhere"}, []string{"-gossip-bind", "no such host"}},
		{Config{Advertise: ":7946"}, []string{"-gossip-advertise"}},
		{Config{Join: []string{"http://a:7946"}}, []string{"-gossip-join", "host:port"}},
		{Config{Join: []string{"a:0"}}, []string{"-gossip-join", "host:port"}},
		{Config{Join: []string{"192.0.2.1"}}, []string{"-gossip-join", "-gossip-bind"}},
		{Config{Cluster: strings.Repeat("c", 65)}, []string{"-cluster-name", "64"}},
	} {
		_, err := resolved(t, c.cfg)
		for _, want := range c.want {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%+v: %v; want %q in it", c.cfg, err, want)
			}
		}
	}
}

func TestPortInUse(t *testing.T) {
	t.Parallel()
	a := start(t, Config{})
	if _, err := Start(t.Context(), Config{Bind: a.Addr()}, newRecorder(t)); err == nil || !strings.Contains(err.Error(), "-gossip-bind") {
		t.Errorf("Start on a taken port: %v", err)
	}
}

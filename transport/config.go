package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/hashicorp/go-sockaddr"
)

const (
	defaultPort    = 7946
	maxClusterName = 64
)

// Config describes one member. A zero field means its default.
type Config struct {
	// ID names this member. It must be new at every start.
	ID uint64
	// Bind is the UDP and TCP address, by default 127.0.0.1:7946. Port 0 picks a free one.
	Bind string
	// Advertise is where peers reach this member. The default is the bound
	// address, or a private address of the host if every interface is bound.
	Advertise string
	// Join holds seeds as host or host:port; an entry may be a comma-separated
	// list. A name may have many records, and a seed may be this member. A seed
	// with no port is tried at this member's own port, and at 7946.
	Join []string
	// KeyFile holds base64 keys, one a line. The first encrypts and all
	// decrypt. A change takes effect within about a second.
	KeyFile string
	// Insecure allows gossip off loopback with no KeyFile.
	Insecure bool
	// Cluster keeps clusters apart that share a network. It has at most 64
	// bytes, and is "gossiplimit" by default.
	Cluster string
	// Policies returns the versions of the member's policies: its own, and then any
	// other. A service that has none of them stays apart, unless one side names the other
	// as a seed. It must be quick, and is called concurrently, from before Start returns.
	Policies func() []string
	// Logger is slog.Default() by default.
	Logger *slog.Logger
	// Reachable injects faults: while it returns false for a peer's address,
	// packets and new streams to it are dropped. It is called concurrently.
	// Leave it nil in production.
	Reachable func(addr string) bool

	timing    timing
	usualPort uint16 // defaultPort, but for tests
	lookup    func(ctx context.Context, network, host string) ([]netip.Addr, error)
}

type timing struct {
	gossip  time.Duration // between rounds of membership gossip
	probe   time.Duration // between failure probes
	hurry   time.Duration // between join rounds while the cluster forms
	retry   time.Duration // between later join rounds
	keyPoll time.Duration
}

// settings is a Config that is checked, with its defaults filled in.
type settings struct {
	Config
	bind      netip.AddrPort
	advertise netip.AddrPort // port 0 stands for the bound port
	seeds     []seed
}

// seed is a host, and the one or two ports at which it may have a member.
type seed struct {
	host  string
	ports []uint16
}

func (c Config) withDefaults() Config {
	c.Bind = cmp.Or(c.Bind, "127.0.0.1")
	c.Cluster = cmp.Or(c.Cluster, "gossiplimit")
	c.usualPort = cmp.Or(c.usualPort, defaultPort)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.timing = cmp.Or(c.timing, timing{
		gossip: 100 * time.Millisecond, probe: time.Second, keyPoll: time.Second,
		hurry: 300 * time.Millisecond, retry: 3 * time.Second,
	})
	if c.lookup == nil {
		c.lookup = net.DefaultResolver.LookupNetIP
	}
	if c.Policies == nil {
		c.Policies = func() []string { return []string{""} }
	}
	return c
}

func (c Config) resolve(ctx context.Context) (settings, error) {
	c = c.withDefaults()
	s := settings{Config: c}
	if len(c.Cluster) > maxClusterName {
		return s, fmt.Errorf("-cluster-name has %d bytes: use at most %d", len(c.Cluster), maxClusterName)
	}
	var err error
	if s.bind, err = c.resolveOne(ctx, c.Bind, c.usualPort); err != nil {
		return s, fmt.Errorf("-gossip-bind %q: %w", c.Bind, err)
	}
	s.advertise = netip.AddrPortFrom(s.bind.Addr(), 0)
	if c.Advertise != "" {
		if s.advertise, err = c.resolveOne(ctx, c.Advertise, 0); err != nil {
			return s, fmt.Errorf("-gossip-advertise %q: %w", c.Advertise, err)
		}
		if s.advertise.Addr().IsUnspecified() {
			return s, fmt.Errorf("-gossip-advertise %q names no host: give the address at which peers reach this node", c.Advertise)
		}
	}
	if !s.onLoopback() && c.KeyFile == "" && !c.Insecure {
		return s, errors.New("gossip off loopback needs a key: make one with `gossiplimit keygen` and pass it " +
			"with -gossip-key-file, or set -gossip-insecure on a network you trust")
	}
	if s.advertise.Addr().IsUnspecified() {
		private, _ := sockaddr.GetPrivateIP() // "" if it fails
		ip, err := netip.ParseAddr(private)
		if err != nil {
			return s, fmt.Errorf("-gossip-bind %q binds every interface, and no private address was found to "+
				"give to peers: set -gossip-advertise, or bind one address", c.Bind)
		}
		s.advertise = netip.AddrPortFrom(ip, 0)
	}
	separator := func(r rune) bool { return r == ',' || unicode.IsSpace(r) }
	for text := range strings.FieldsFuncSeq(strings.Join(c.Join, ","), separator) {
		seed, err := s.parseSeed(text)
		if err != nil {
			return s, fmt.Errorf("-gossip-join %q: %w", text, err)
		}
		s.seeds = append(s.seeds, seed)
	}
	return s, nil
}

func (s settings) parseSeed(text string) (seed, error) {
	host, usual, err := splitHostPort(text, s.usualPort)
	if err != nil || host == "" || usual == 0 {
		return seed{}, errAddressForm
	}
	if ip, err := netip.ParseAddr(host); err == nil && s.outOfReach(ip) {
		return seed{}, errOutOfReach
	}
	// Members mostly run with the same flags, so this one's port is likely a seed's too.
	_, own, err := splitHostPort(text, cmp.Or(s.advertise.Port(), s.bind.Port(), s.usualPort))
	return seed{host, slices.Compact([]uint16{usual, own})}, err
}

// outOfReach reports whether a peer at ip could never answer. Joining it would
// also send state off the host without the key that this requires.
func (s settings) outOfReach(ip netip.Addr) bool { return s.onLoopback() && !ip.IsLoopback() }

func (s settings) onLoopback() bool {
	return s.bind.Addr().IsLoopback() && s.advertise.Addr().IsLoopback()
}

var (
	errAddressForm = errors.New("write host or host:port, such as 10.0.0.5:7946 or [fd00::5]:7946")
	errOutOfReach  = errors.New("this seed is off loopback and could not answer a node bound to loopback: " +
		"set -gossip-bind to an address it can reach")
)

// splitHostPort reads an address as people type it, and gives port to one that has none.
func splitHostPort(text string, port uint16) (string, uint16, error) {
	host := strings.TrimSpace(text)
	if ip, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		return ip.String(), port, nil
	}
	if strings.Contains(host, ":") {
		name, digits, splitErr := net.SplitHostPort(host)
		n, portErr := strconv.ParseUint(digits, 10, 16)
		if splitErr != nil || portErr != nil {
			return "", 0, errAddressForm
		}
		host, port = name, uint16(n)
	}
	// A bare number is a port that lacks its colon, not a host.
	if _, err := strconv.Atoi(host); err == nil || strings.ContainsAny(host, `/"'[]`) {
		return "", 0, errAddressForm
	}
	return host, port, nil
}

// resolveOne reads this member's own address. No host means every interface.
func (c Config) resolveOne(ctx context.Context, text string, port uint16) (netip.AddrPort, error) {
	host, port, err := splitHostPort(text, port)
	if err != nil {
		return netip.AddrPort{}, err
	}
	ips, err := c.lookupHost(ctx, cmp.Or(host, "0.0.0.0"))
	if len(ips) == 0 {
		return netip.AddrPort{}, cmp.Or(err, errAddressForm)
	}
	return netip.AddrPortFrom(slices.MinFunc(ips, netip.Addr.Compare), port), nil // IPv4 sorts first
}

// lookupHost returns the addresses of a name, or an address itself.
func (c Config) lookupHost(ctx context.Context, host string) ([]netip.Addr, error) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{ip.Unmap()}, nil
	}
	ips, err := c.lookup(ctx, "ip", host)
	for i, ip := range ips {
		ips[i] = ip.Unmap()
	}
	return ips, err
}

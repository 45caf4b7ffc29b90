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
	maxSeeds       = 256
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
	// Limits returns the names of the limits in force. With it, a service that has
	// none of them stays apart, unless one side names the other as a seed. It must
	// be quick, and is called concurrently, from before Start returns.
	Limits func() []string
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
	retry   time.Duration // between join rounds while someone is missing
	idle    time.Duration // between join rounds when all is well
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
	hostPort
	otherPort uint16 // 0 for none
}

func (s seed) String() string {
	if s.otherPort == 0 {
		return s.hostPort.String()
	}
	return fmt.Sprint(s.hostPort, " or ", s.otherPort)
}

type hostPort struct {
	host string
	port uint16
}

func (h hostPort) String() string { return net.JoinHostPort(h.host, strconv.Itoa(int(h.port))) }

func (c Config) resolve(ctx context.Context) (settings, error) {
	c.Bind = cmp.Or(c.Bind, "127.0.0.1")
	c.Cluster = cmp.Or(c.Cluster, "gossiplimit")
	c.usualPort = cmp.Or(c.usualPort, defaultPort)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.timing = cmp.Or(c.timing, timing{
		gossip: 100 * time.Millisecond, probe: time.Second, keyPoll: time.Second,
		hurry: 300 * time.Millisecond, retry: 3 * time.Second, idle: 30 * time.Second,
	})
	if c.lookup == nil {
		c.lookup = net.DefaultResolver.LookupNetIP
	}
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
	if local := s.bind.Addr().IsLoopback() && s.advertise.Addr().IsLoopback(); !local && c.KeyFile == "" && !c.Insecure {
		return s, errors.New("gossip off loopback needs a key: make one with `gossiplimit keygen` and pass it " +
			"with -gossip-key-file, or set -gossip-insecure on a network you trust")
	}
	if s.advertise.Addr().IsUnspecified() {
		ip, err := privateAddr()
		if err != nil {
			return s, fmt.Errorf("-gossip-bind %q binds every interface, and no private address was found to "+
				"give to peers: set -gossip-advertise, or bind one address", c.Bind)
		}
		s.advertise = netip.AddrPortFrom(ip, 0)
	}
	s.seeds, err = s.parseSeeds()
	return s, err
}

func privateAddr() (netip.Addr, error) {
	ip, err := sockaddr.GetPrivateIP()
	if err != nil {
		return netip.Addr{}, err
	}
	return netip.ParseAddr(ip)
}

func (s settings) parseSeeds() ([]seed, error) {
	var seeds []seed
	separator := func(r rune) bool { return r == ',' || unicode.IsSpace(r) }
	for text := range strings.FieldsFuncSeq(strings.Join(s.Join, ","), separator) {
		seed, err := s.parseSeed(text)
		if err != nil {
			return nil, fmt.Errorf("-gossip-join %q: %w", text, err)
		}
		if !slices.Contains(seeds, seed) {
			seeds = append(seeds, seed)
		}
		if len(seeds) > maxSeeds {
			return nil, fmt.Errorf("-gossip-join has over %d seeds: a few are enough to find the rest", maxSeeds)
		}
	}
	return seeds, nil
}

func (s settings) parseSeed(text string) (seed, error) {
	usual, err := parseHostPort(text, s.usualPort)
	if err != nil || usual.host == "" || usual.port == 0 {
		return seed{}, errAddressForm
	}
	ip, err := netip.ParseAddr(usual.host)
	if err == nil && s.outOfReach(ip) {
		return seed{}, errOutOfReach
	}
	// Members mostly run with the same flags, so this one's port is likely a seed's too.
	own, err := parseHostPort(text, cmp.Or(s.advertise.Port(), s.bind.Port(), s.usualPort))
	if own == usual {
		return seed{hostPort: usual}, err
	}
	return seed{usual, own.port}, err
}

// outOfReach reports whether a peer at ip could never answer. Joining it would
// also send state off the host without the key that this requires.
func (s settings) outOfReach(ip netip.Addr) bool {
	return s.bind.Addr().IsLoopback() && s.advertise.Addr().IsLoopback() && !ip.IsLoopback()
}

var (
	errAddressForm = errors.New("write host or host:port, such as 10.0.0.5:7946 or [fd00::5]:7946")
	errOutOfReach  = errors.New("this seed is off loopback and could not answer a node bound to loopback: " +
		"set -gossip-bind to an address it can reach")
)

func parseHostPort(text string, port uint16) (hostPort, error) {
	text = strings.TrimSpace(text)
	if ip, err := netip.ParseAddr(strings.Trim(text, "[]")); err == nil {
		return hostPort{ip.String(), port}, nil
	}
	host := text
	if strings.Contains(text, ":") {
		h, p, splitErr := net.SplitHostPort(text)
		n, portErr := strconv.ParseUint(p, 10, 16)
		if splitErr != nil || portErr != nil {
			return hostPort{}, errAddressForm
		}
		host, port = h, uint16(n)
	}
	// A bare number is a port that lacks its colon, not a host.
	if _, err := strconv.Atoi(host); err == nil || strings.ContainsAny(host, `/"'[]`) {
		return hostPort{}, errAddressForm
	}
	return hostPort{host, port}, nil
}

func (c Config) resolveOne(ctx context.Context, text string, port uint16) (netip.AddrPort, error) {
	hp, err := parseHostPort(text, port)
	if err != nil {
		return netip.AddrPort{}, err
	}
	hp.host = cmp.Or(hp.host, "0.0.0.0")
	addrs, err := c.resolveAll(ctx, hp)
	if err != nil {
		return netip.AddrPort{}, err
	}
	return slices.MinFunc(addrs, netip.AddrPort.Compare), nil // IPv4 sorts first
}

// resolveAll returns at least one address, or an error.
func (c Config) resolveAll(ctx context.Context, hp hostPort) ([]netip.AddrPort, error) {
	if ip, err := netip.ParseAddr(hp.host); err == nil {
		return []netip.AddrPort{netip.AddrPortFrom(ip.Unmap(), hp.port)}, nil
	}
	ips, err := c.lookup(ctx, "ip", hp.host)
	if err != nil {
		return nil, err
	}
	if len(ips) == 0 {
		return nil, fmt.Errorf("%q has no address", hp.host)
	}
	addrs := make([]netip.AddrPort, len(ips))
	for i, ip := range ips {
		addrs[i] = netip.AddrPortFrom(ip.Unmap(), hp.port)
	}
	return addrs, nil
}

package serve

import (
	"fmt"
	"net"
)

// sockets are the listeners. Those that are off are nil.
type sockets struct{ main, admin, envoy, api net.Listener }

func listen(cfg *config) (*sockets, error) {
	s := new(sockets)
	for _, want := range []struct {
		flag, addr string
		listener   *net.Listener
	}{
		{"-listen", cfg.listen, &s.main},
		{"-admin", cfg.admin, &s.admin},
		{"-envoy-listen", cfg.envoyListen, &s.envoy},
		{"-api-listen", cfg.apiListen, &s.api},
	} {
		if want.addr == "" {
			continue
		}
		var err error
		if *want.listener, err = net.Listen("tcp", want.addr); err != nil {
			s.close()
			return nil, fmt.Errorf("%s needs a free host:port: %w", want.flag, err)
		}
	}
	return s, nil
}

func (s *sockets) close() {
	for _, l := range []net.Listener{s.main, s.admin, s.envoy, s.api} {
		if l != nil {
			l.Close()
		}
	}
}

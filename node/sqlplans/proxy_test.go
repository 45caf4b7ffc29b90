package sqlplans_test

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"
)

// proxy forwards loopback connections to the database until it is cut.
type proxy struct {
	addr string

	mu   sync.Mutex
	link context.Context // ends when the proxy is cut
	end  context.CancelFunc
}

func startProxy(t *testing.T, network, target string) *proxy {
	t.Helper()
	ln, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &proxy{addr: ln.Addr().String()}
	p.mend()
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			client, err := ln.Accept()
			if err != nil {
				return
			}
			wg.Go(func() { p.forward(client, network, target) })
		}
	})
	t.Cleanup(func() {
		_ = ln.Close()
		p.cut()
		wg.Wait()
	})
	return p
}

func (p *proxy) forward(client net.Conn, network, target string) {
	p.mu.Lock()
	ctx, hangUp := context.WithCancel(p.link)
	p.mu.Unlock()
	defer hangUp()
	server, err := new(net.Dialer).DialContext(ctx, network, target)
	if err != nil {
		_ = client.Close()
		return
	}
	var wg sync.WaitGroup
	wg.Go(func() { _, _ = io.Copy(server, client); hangUp() })
	wg.Go(func() { _, _ = io.Copy(client, server); hangUp() })
	<-ctx.Done()
	_, _ = client.Close(), server.Close()
	wg.Wait()
}

func (p *proxy) cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.end()
}

func (p *proxy) mend() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.link, p.end = context.WithCancel(context.Background())
}

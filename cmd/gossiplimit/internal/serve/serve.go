// Package serve runs a node behind a reverse proxy, a forward-auth endpoint or the HTTP API.
package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/webhook"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
	"github.com/gossiplimit/gossiplimit/node/sqlstate"
)

// Run serves until ctx ends, and then stops gracefully.
func Run(ctx context.Context, args []string, std cli.IO) (err error) {
	cfg, err := parse(args, std)
	if err != nil {
		return err
	}
	// From here on a SIGHUP reloads, and never ends the process.
	hangup := make(chan os.Signal, 1)
	signal.Notify(hangup, syscall.SIGHUP)
	defer signal.Stop(hangup)

	// A node that cannot serve should fail before it joins the cluster.
	var sockets sockets
	defer sockets.close()
	if err := sockets.listen(cfg); err != nil {
		return err
	}

	log, registry := cfg.logger(std.Err), prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	cfg.node.Logger = log
	cfg.node.Registerer = registry
	cfg.node.OnDecision = newRefusalLog(log).observe
	cfg.node.AcceptPolicy = cfg.acceptPolicy
	for _, scheme := range cfg.schemes {
		httplimit.RegisterScheme(scheme)
	}
	cfg.node.OnNotice = func(n node.Notice) {
		log.Info("usage crossed a mark", "id", n.ID, "limit", n.Limit, "subject", n.Subject, "percent", n.Percent, "used", n.Used, "amount", n.Amount)
	}
	if cfg.notifyURL != "" {
		secrets, err := webhook.ReadSecrets(cfg.notifySecretFile)
		if err != nil {
			return err
		}
		hook := webhook.New(cfg.notifyURL, secrets, log, registry)
		defer hook.Close()
		cfg.node.SendNotice = hook.Send
	}
	if cfg.plansDSNFile != "" {
		plans, closePlans, err := openPlans(cfg.plansDSNFile, cfg.plansQuery, log)
		if err != nil {
			return err
		}
		defer closePlans()
		cfg.node.Plans = plans
	}
	if cfg.stateDSNFile != "" {
		db, err := openPostgres(cfg.stateDSNFile)
		if err != nil {
			return fmt.Errorf("-state-dsn-file: %w", err)
		}
		defer db.Close()
		cfg.node.State = sqlstate.New(db)
	}
	n, err := node.Start(ctx, cfg.node)
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	defer func() { err = errors.Join(err, n.Close()) }()

	s := &servers{cfg: cfg, node: n}
	defer s.stop()
	if err := s.start(&sockets, registry); err != nil {
		return err
	}
	log.With("mode", cfg.mode(), "gossip", n.GossipAddr()).LogAttrs(ctx, slog.LevelInfo, "serving", s.bound...)
	for {
		select {
		case <-hangup:
			log.Info("reloading the policy on SIGHUP")
			_ = n.ReloadPolicy() // the node logs a failure, and keeps the old policy
		case err := <-s.ended:
			return err
		case <-ctx.Done():
			log.Info("stopping")
			s.drain()
			return nil
		}
	}
}

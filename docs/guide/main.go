// Guide is the SaaS API that docs/guide.md builds.
package main

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/admin"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sqlplans"
	"github.com/gossiplimit/gossiplimit/node/sqlstate"
)

var (
	listen      = flag.String("listen", "127.0.0.1:8080", "address of the API")
	adminListen = flag.String("admin", "127.0.0.1:9090", "address for probes, metrics and operators")
	adminToken  = flag.String("admin-token-file", "", "file with the operators' token")
	drainDelay  = flag.Duration("drain-delay", 0, "time to go on serving after SIGTERM")
	stopTimeout = flag.Duration("shutdown-timeout", 15*time.Second, "time for open requests to end")
)

func main() {
	cfg := node.Config{PolicyFile: "policy.yaml", Plans: demoPlans, OnNotice: warn}
	cfg.RegisterFlags(flag.CommandLine) // -local, -gossip-join and the rest
	flag.Parse()

	if !cfg.Local {
		if err := useDatabase(&cfg, os.Getenv("DATABASE_URL")); err != nil {
			log.Fatal(err)
		}
	}
	if err := serve(cfg); err != nil {
		log.Fatal(err)
	}
}

var demoPlans = policy.SourceFunc(func(_ context.Context, token policy.TokenDigest) (policy.Account, bool, error) {
	return policy.Account{Client: "acme", Plan: "pro"}, token == policy.DigestToken("acme-key"), nil
})

func warn(n node.Notice) {
	log.Printf("%q has used %d%% of %s", n.Client, n.Percent, n.Limit) // or send an email
}

func useDatabase(cfg *node.Config, url string) error {
	if url == "" {
		return errors.New("set DATABASE_URL, or give -local")
	}
	db, err := sql.Open("pgx", url)
	if err != nil {
		return err
	}
	db.SetMaxIdleConns(12) // one for each lookup that can be in flight
	cfg.Plans = sqlplans.New(db, `SELECT name, plan, terms
		FROM api_keys JOIN accounts ON account = name WHERE token_sha256 = $1`)
	cfg.State = sqlstate.New(db)
	return nil
}

func serve(cfg node.Config) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	cfg.Registerer = prometheus.DefaultRegisterer
	n, err := node.Start(ctx, cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, n.Close()) }() // hands the counts over

	operators, err := admin.Handler(n, admin.Config{TokenFile: *adminToken, Gatherer: prometheus.DefaultGatherer})
	if err != nil {
		return err
	}
	api := &http.Server{Addr: *listen, Handler: routes(n, cfg.Plans), ReadHeaderTimeout: 10 * time.Second}
	failed := make(chan error, 2)
	go func() { failed <- api.ListenAndServe() }()
	go func() { failed <- http.ListenAndServe(*adminListen, operators) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	time.Sleep(*drainDelay) // until the load balancer has noticed
	open, cancel := context.WithTimeout(context.Background(), *stopTimeout)
	defer cancel()
	return api.Shutdown(open)
}

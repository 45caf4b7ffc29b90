package serve

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/gossiplimit/gossiplimit/internal/textfile"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sqlplans"
)

const (
	planConns    = 12 // one for each lookup that a node can have in flight
	probeTimeout = 5 * time.Second
)

// openPlans does not wait for the database. It tries the query in the background,
// so that a mistake shows at start and not at the first new token.
func openPlans(dsnFile, query string, log *slog.Logger) (source policy.Source, closePlans func(), _ error) {
	db, err := openPostgres(dsnFile)
	if err != nil {
		return nil, nil, fmt.Errorf("-plans-dsn-file: %w", err)
	}
	db.SetMaxIdleConns(planConns)
	source = sqlplans.New(db, query)
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	var probe sync.WaitGroup
	probe.Go(func() {
		_, _, err := source.Lookup(ctx, policy.TokenDigest{})
		if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
			log.Warn("cannot look up plans; tokens get the default plan until the database answers", "error", err)
		}
	})
	return source, func() {
		cancel()
		probe.Wait()
		db.Close()
	}, nil
}

// openPostgres does not wait for the database.
func openPostgres(dsnFile string) (*sql.DB, error) {
	cfg, err := readDSN(dsnFile)
	if err != nil {
		return nil, err
	}
	// A prepared statement belongs to one connection, which a pooler such as PgBouncer swaps.
	cfg.DefaultQueryExecMode = pgx.QueryExecModeExec
	return stdlib.OpenDB(*cfg), nil
}

// readDSN repeats nothing of the DSN in an error, not even by way of the driver,
// which cannot always find the password in a malformed one.
func readDSN(file string) (*pgx.ConnConfig, error) {
	if strings.Contains(file, "://") || strings.Contains(file, "password=") {
		return nil, errors.New("give the name of a file that holds the DSN, not the DSN")
	}
	content, err := textfile.Load(file)
	if err != nil {
		return nil, err
	}
	dsn := strings.TrimSpace(content)
	if dsn == "" {
		return nil, fmt.Errorf("%s is empty", file)
	}
	// An unescaped / or @ moves the end of a password into a name that errors show.
	cfg, err := pgx.ParseConfig(dsn)
	if err != nil || strings.Contains(dsn, "://") && strings.Contains(cfg.Database+cfg.Host, "@") {
		return nil, fmt.Errorf("%s is not a valid DSN, or names a certificate that cannot be read: "+
			"write postgres://user:password@host:5432/database, with signs in the password percent-escaped", file)
	}
	return cfg, nil
}

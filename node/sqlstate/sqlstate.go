// Package sqlstate keeps what must outlive a cluster in one PostgreSQL table.
//
// It imports no driver. It leaves nothing on a connection between transactions, so it works
// behind PgBouncer in transaction mode if the driver does: give pgx default_query_exec_mode=exec.
package sqlstate

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gossiplimit/gossiplimit/node"
)

// Schema makes the table. A node runs it if the table is missing. If the node's role may not,
// run it yourself, and grant that role SELECT, INSERT, UPDATE and DELETE.
const Schema = `CREATE TABLE IF NOT EXISTS gossiplimit_state (
	cluster text NOT NULL,
	part integer NOT NULL,
	format integer NOT NULL,
	revision bigint NOT NULL,
	data bytea NOT NULL,
	PRIMARY KEY (cluster, part)
)`

const (
	// format is the version of the rows. In version 1 a cluster's rows have one revision, and
	// their data, by part from 0, is a snapshot as a state folder has it.
	format = 1
	// partSize keeps the driver's buffers small, since copying a large one delays checks.
	partSize = 256 << 10
)

// New returns a [node.Config.State] in db, which stays the caller's to close, after the node.
// Clusters that share the table need different names.
func New(db *sql.DB) node.State { return state{db} }

type state struct{ db *sql.DB }

func (s state) Load(ctx context.Context, cluster string, have int64) (value []byte, revision int64, err error) {
	if err := s.makeTable(ctx); err != nil {
		return nil, 0, err
	}
	// One statement sees the parts of one write.
	rows, err := s.db.QueryContext(ctx, `SELECT format, revision, CASE WHEN revision <> $2 THEN data END
		FROM gossiplimit_state WHERE cluster = $1 ORDER BY part`, cluster, have)
	if err != nil {
		return nil, 0, err
	}
	defer rows.Close()
	var parts [][]byte
	for rows.Next() {
		var version int
		var part []byte
		if err := rows.Scan(&version, &revision, &part); err != nil {
			return nil, 0, err
		}
		if version != format {
			return nil, 0, fmt.Errorf("gossiplimit_state has format %d, and this release reads %d: upgrade the node", version, format)
		}
		parts = append(parts, part)
	}
	return bytes.Join(parts, nil), revision, rows.Err()
}

// makeTable looks first, since even CREATE TABLE IF NOT EXISTS needs the right to create one.
func (s state) makeTable(ctx context.Context) error {
	exists := func() (found bool, err error) {
		err = s.db.QueryRowContext(ctx, `SELECT to_regclass('gossiplimit_state') IS NOT NULL`).Scan(&found)
		return found, err
	}
	if found, err := exists(); found || err != nil {
		return err
	}
	_, err := s.db.ExecContext(ctx, Schema)
	if found, _ := exists(); found { // if only because another node has just made it
		return nil
	}
	return errors.Join(err, fmt.Errorf("have the database's owner run: %s; GRANT SELECT, INSERT, UPDATE, DELETE ON gossiplimit_state TO this_role",
		strings.Join(strings.Fields(Schema), " ")))
}

func (s state) Save(ctx context.Context, cluster string, value []byte, old, next int64) (saved bool, err error) {
	// Under a stricter isolation, the loser of two writers would get an error.
	tx, err := s.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return false, err
	}
	defer func() { _ = tx.Rollback() }() // it does nothing after the commit
	// A writer that freezes or is cut off must not keep its lock.
	if _, err := tx.ExecContext(ctx, `SET LOCAL idle_in_transaction_session_timeout = '5s'`); err != nil {
		return false, err
	}
	// Part 0 holds no data, and is the lock: a second writer waits here, and then finds another revision.
	claim, err := tx.ExecContext(ctx, `INSERT INTO gossiplimit_state AS s VALUES ($1, 0, $2, $3, '')
		ON CONFLICT (cluster, part) DO UPDATE SET format = $2, revision = $3 WHERE s.revision = $4`, cluster, format, next, old)
	if err != nil {
		return false, err
	}
	if claimed, err := claim.RowsAffected(); claimed == 0 || err != nil {
		return false, err
	}
	if _, err := tx.ExecContext(ctx, `DELETE FROM gossiplimit_state WHERE cluster = $1 AND part > 0`, cluster); err != nil {
		return false, err
	}
	part := 0
	for data := range slices.Chunk(value, partSize) {
		part++
		if _, err := tx.ExecContext(ctx, `INSERT INTO gossiplimit_state VALUES ($1, $2, $3, $4, $5)`, cluster, part, format, next, data); err != nil {
			return false, err
		}
	}
	err = tx.Commit()
	return err == nil, err
}

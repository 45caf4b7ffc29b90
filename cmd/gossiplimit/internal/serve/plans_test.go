package serve

import (
	"net"
	"os"
	"strings"
	"testing"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

const withPlans = "limits: [{name: api, rate: 1000000/hour, plans: {pro: 7/hour}}]"

func TestPlansFromPostgres(t *testing.T) {
	dsn := os.Getenv("GOSSIPLIMIT_TEST_POSTGRES")
	if dsn == "" {
		t.Skip("GOSSIPLIMIT_TEST_POSTGRES is not set; .ci/postgres runs a command with it")
	}
	in := start(t, withPlans, "-plans-dsn-file", writeFile(t, "dsn", "\ufeff"+dsn+"\r\n"),
		"-plans-query", "SELECT 'acme', 'pro' WHERE $1 = '"+policy.DigestToken("tok").Hex()+"'")
	eventually(t, "the token has its plan", func() bool {
		return get(in.Listen, "/", "Authorization", "Bearer tok").header.Get("X-RateLimit-Limit") == "7"
	})
}

func TestDatabaseDownAtStartIsAWarning(t *testing.T) {
	down := rawServer(t, func(net.Conn) {})
	in := start(t, withPlans, "-plans-dsn-file", writeFile(t, "dsn", "postgres://app:hunter2@"+down+"/plans\n"), "-plans-query", "SELECT $1")
	get(in.Listen, "/", "Authorization", "Bearer tok").expect(t, 200)
	in.awaitLog(t, "cannot look up plans")
	if strings.Contains(in.log.String(), "hunter2") {
		t.Errorf("the password is in the log:\n%s", &in.log)
	}
}

func TestBadDSNIsNotRepeated(t *testing.T) {
	files := []string{"postgres://app:hunter2@db/plans"}
	for _, dsn := range []string{
		"", "postgres://app:hunter2@db:port/plans", "postgres://app:12/hunter2@db/plans",
		"host=db password='hunter2", "app:hunter2@db/plans",
	} {
		files = append(files, writeFile(t, "dsn", dsn))
	}
	for i, file := range files {
		if _, err := readDSN(file); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("DSN %d gives %v", i, err)
		}
	}
}

func TestDSNWithAQuestionMarkInItsPassword(t *testing.T) {
	cfg, err := readDSN(writeFile(t, "dsn", "postgres://app:x?hunter2@db/plans"))
	if err != nil || cfg.Password != "x?hunter2" || cfg.Host != "db" {
		t.Errorf("got %+v, %v", cfg, err)
	}
}

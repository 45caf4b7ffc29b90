package main

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"
)

const asProgram = "RUN_AS_THE_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	m.Run()
}

// start runs a copy of the program in a folder, and returns its address once it listens.
func start(t *testing.T, folder string) string {
	t.Helper()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	addr := free.Addr().String()
	free.Close()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), self)
	cmd.Env = append(os.Environ(), asProgram+"=1", "LISTEN="+addr)
	cmd.Dir, cmd.Stderr = folder, os.Stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if conn, err := net.Dial("tcp", addr); err == nil {
			conn.Close()
			return addr
		}
	}
	t.Fatal("the program does not listen")
	return ""
}

func TestTwoCopiesRunSideBySide(t *testing.T) {
	folder := t.TempDir()
	for _, addr := range []string{start(t, folder), start(t, folder)} {
		began, passed := time.Now(), 0
		for i := range 150 {
			req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+addr, nil)
			req.Header.Set("Authorization", "Bearer made-up-"+strconv.Itoa(i))
			resp, err := http.DefaultClient.Do(req)
			if err != nil {
				t.Fatal(err)
			}
			resp.Body.Close()
			if resp.StatusCode == http.StatusOK {
				passed++
			}
		}
		if refilled := int(100 * time.Since(began).Minutes()); passed < 100 || passed > 100+refilled {
			t.Errorf("%d of 150 requests passed, want 100", passed)
		}
	}
	if files, _ := os.ReadDir(folder); len(files) > 0 {
		t.Errorf("the program left %v", files)
	}
}

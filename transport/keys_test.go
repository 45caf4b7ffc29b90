package transport

import (
	"bytes"
	"encoding/base64"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func TestKeyFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	one, two := GenerateKey(), GenerateKey()
	utf16 := "\xff\xfe"
	for _, c := range one + "\r\n" + two + "\r\n" {
		utf16 += string(c) + "\x00"
	}
	for name, text := range map[string]string{
		"plain":    one + "\n" + two + "\n",
		"Notepad":  "\ufeff" + one + "\r\n" + two,
		"UTF-16":   utf16,
		"comments": "# keys\n\n  " + one + " # new\n\t" + two + "\n" + one,
		"unpadded": strings.TrimRight(one, "=") + "\n" + two,
	} {
		keys, err := readKeys(keyFile(t, text))
		var got []string
		for _, k := range keys {
			got = append(got, base64.StdEncoding.EncodeToString(k))
		}
		if err != nil || !slices.Equal(got, []string{one, two}) {
			t.Errorf("%s: %d keys, %v", name, len(got), err)
		}
	}
}

func TestKeyErrorsNameTheLineAndNeverTheKey(t *testing.T) {
	t.Parallel()
	key := GenerateKey()
	var many []string
	for range maxKeys + 1 {
		many = append(many, GenerateKey())
	}
	for want, path := range map[string]string{
		"line 2 is not base64":  keyFile(t, "# keys", "key: "+key),
		"line 1 holds 15 bytes": keyFile(t, key[:20]),
		"holds no key":          keyFile(t, "# "+key),
		"line 17: over 16 keys": keyFile(t, many...),
		"larger than 64 KiB":    keyFile(t, strings.Repeat(key+"\n", 2000)),
		"not a regular file":    t.TempDir(),
		"gossiplimit keygen":    filepath.Join(t.TempDir(), "absent"),
	} {
		_, err := loadKeyring(path)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "-gossip-key-file") || strings.Contains(err.Error(), key[:12]) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestKeysRotateWithoutRestart(t *testing.T) {
	t.Parallel()
	old, fresh := GenerateKey(), GenerateKey()
	paths := []string{keyFile(t, old), keyFile(t, old)}
	a := start(t, Config{KeyFile: paths[0]})
	b := start(t, Config{KeyFile: paths[1], Join: []string{a.Addr()}})
	converge(t, a, b)
	for step, keys := range [][]string{{old, fresh}, {fresh, old}, {fresh}} {
		for i, n := range []testNode{a, b} {
			rewrite(t, paths[i], keys...)
			eventually(t, "the keys are reloaded", func() bool { return n.Stats().KeyReloads == uint64(step+1) })
			exchange(t, a, b)
			exchange(t, b, a)
		}
	}
	rewrite(t, paths[0], "not a key")
	eventually(t, "the bad file is seen", func() bool { return a.Stats().KeyErrors == 1 })
	exchange(t, a, b)
	if !strings.Contains(a.logged(), "keeping the old gossip keys") {
		t.Errorf("no warning in:\n%s", a.logged())
	}
	stale := start(t, Config{KeyFile: keyFile(t, old), Join: []string{b.Addr()}})
	eventually(t, "the old key is refused", func() bool { return strings.Contains(b.logged(), errKey.Error()) })
	converge(t, stale)
}

func TestKeysFollowAKubernetesSymlinkSwap(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("symlinks need a privilege on Windows")
	}
	dir := t.TempDir()
	publish := func() {
		must(t, os.Symlink(filepath.Dir(keyFile(t, GenerateKey())), filepath.Join(dir, "..data_tmp")))
		must(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
	}
	publish()
	must(t, os.Symlink("..data/keys", filepath.Join(dir, "keys")))
	a := start(t, Config{KeyFile: filepath.Join(dir, "keys")})
	publish()
	eventually(t, "the swap is seen", func() bool { return a.Stats().KeyReloads == 1 })
}

func TestInstallNeverWritesToKeysThatAReaderHolds(t *testing.T) {
	t.Parallel()
	k, err := loadKeyring(keyFile(t, GenerateKey()))
	must(t, err)
	done := make(chan struct{})
	defer close(done)
	go func() { // gives the race detector a reader like memberlist's
		for {
			select {
			case <-done:
				return
			default:
				_ = slices.Clone(k.ring.GetKeys())
			}
		}
	}()
	for range 200 {
		for _, order := range []string{"abcd", "ad", "cda", "b"} {
			var keys [][]byte
			for _, c := range []byte(order) {
				keys = append(keys, bytes.Repeat([]byte{c}, 16))
			}
			must(t, k.install(keys))
			if got := k.ring.GetKeys(); len(got) != len(keys) || !bytes.Equal(got[0], keys[0]) {
				t.Fatalf("installed %q, holds %q", order, got)
			}
		}
	}
}

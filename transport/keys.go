package transport

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/gossiplimit/gossiplimit/internal/textfile"
)

// maxKeys is few, since each key costs one more decryption of every foreign packet.
const maxKeys = 16

// GenerateKey returns a new 256-bit key as a line of a key file, without the newline.
func GenerateKey() string {
	var key [32]byte
	rand.Read(key[:])
	return base64.StdEncoding.EncodeToString(key[:])
}

// keyring holds the same keys twice: for memberlist, and as ready ciphers for
// the packet path. Only one goroutine at a time may install keys.
type keyring struct {
	path    string
	keys    [][]byte
	ring    *memberlist.Keyring
	ciphers atomic.Pointer[[]cipher.AEAD]
}

func loadKeyring(path string) (*keyring, error) {
	k := &keyring{path: path, ring: new(memberlist.Keyring)}
	if _, err := k.reload(); err != nil {
		return nil, err
	}
	return k, nil
}

// watch polls by path and compares content, so it sees through renames and symlink swaps.
func (k *keyring) watch(ctx context.Context, every time.Duration, log *logger, count *counters) {
	tick := time.NewTicker(every)
	defer tick.Stop()
	var reported string
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		changed, err := k.reload()
		if err != nil {
			if err.Error() != reported {
				reported = err.Error()
				log.out.Warn("keeping the old gossip keys", "error", err)
				count.keyErrors.Add(1)
			}
			continue
		}
		reported = ""
		if changed {
			log.out.Info("gossip keys reloaded", "keys", len(k.keys))
			count.keyReloads.Add(1)
		}
	}
}

func (k *keyring) reload() (changed bool, err error) {
	keys, err := readKeys(k.path)
	if err == nil && !slices.EqualFunc(keys, k.keys, bytes.Equal) {
		changed, err = true, k.install(keys)
	}
	if err != nil {
		return false, fmt.Errorf("-gossip-key-file %q: %w", k.path, err)
	}
	return changed, nil
}

func (k *keyring) install(keys [][]byte) error {
	ciphers := make([]cipher.AEAD, len(keys))
	for i, key := range keys {
		block, err := aes.NewCipher(key)
		if err != nil {
			return err
		}
		if ciphers[i], err = cipher.NewGCM(block); err != nil {
			return err
		}
		if err := k.ring.AddKey(key); err != nil {
			return err
		}
	}
	// RemoveKey shifts the keys behind the removed one within a slice that
	// decryption reads unlocked. Removing the last key shifts nothing, so the
	// keys that stay go to the front first.
	front := keys[:1]
	if len(k.ring.GetKeys()) > len(keys) {
		front = keys
	}
	for _, key := range slices.Backward(front) {
		if err := k.ring.UseKey(key); err != nil {
			return err
		}
	}
	for _, key := range slices.Backward(k.ring.GetKeys()[len(keys):]) {
		if err := k.ring.RemoveKey(key); err != nil {
			return err
		}
	}
	k.keys = keys
	k.ciphers.Store(&ciphers)
	return nil
}

func readKeys(path string) ([][]byte, error) {
	// A pipe would block the poll, and Close with it.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file: name the file that holds the keys")
	}
	text, err := textfile.Load(path)
	if err != nil {
		return nil, fmt.Errorf("%w; `gossiplimit keygen` prints a key to put there", err)
	}
	return parseKeys(text)
}

func parseKeys(text string) ([][]byte, error) {
	const remedy = "write one key a line, as `gossiplimit keygen` prints it"
	var keys [][]byte
	for i, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(line, "="))
		if err != nil {
			return nil, fmt.Errorf("line %d is not base64: %s", i+1, remedy)
		}
		if memberlist.ValidateKey(key) != nil {
			return nil, fmt.Errorf("line %d holds %d bytes, not 16, 24 or 32: %s", i+1, len(key), remedy)
		}
		if slices.ContainsFunc(keys, func(k []byte) bool { return bytes.Equal(k, key) }) {
			continue
		}
		if len(keys) == maxKeys {
			return nil, fmt.Errorf("line %d: over %d keys: remove those no longer in use", i+1, maxKeys)
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, errors.New("holds no key: " + remedy)
	}
	return keys, nil
}

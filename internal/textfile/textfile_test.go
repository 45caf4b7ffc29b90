package textfile

import (
	"strings"
	"testing"
)

func TestTextIsTheSameHoweverItWasSaved(t *testing.T) {
	for _, saved := range []string{"key", "\ufeffkey", "\xff\xfek\x00e\x00y\x00", "\xfe\xff\x00k\x00e\x00y"} {
		if text, err := Read(strings.NewReader(saved)); text != "key" || err != nil {
			t.Errorf("%q gives %q, %v", saved, text, err)
		}
	}
}

func TestMoreThan64KiBIsRefused(t *testing.T) {
	most := strings.Repeat("k", 64<<10)
	if text, err := Read(strings.NewReader(most)); text != most || err != nil {
		t.Errorf("64 KiB gives %d bytes, %v", len(text), err)
	}
	if _, err := Read(strings.NewReader(most + "k")); err == nil {
		t.Error("one byte more is read")
	}
}

package pgpkeys

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

// newKey returns a new key with a subkey, and its private form.
func newKey(t *testing.T) (key Key, private []byte) {
	entity, err := openpgp.NewEntity("Test", "", "test@example.test", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	if err != nil {
		t.Fatal(err)
	}
	var public, secret bytes.Buffer
	if err := entity.Serialize(&public); err != nil {
		t.Fatal(err)
	}
	if err := entity.SerializePrivate(&secret, nil); err != nil {
		t.Fatal(err)
	}
	return Key{Fingerprint: fmt.Sprintf("%X", entity.PrimaryKey.Fingerprint), packets: public.Bytes()}, secret.Bytes()
}

func TestParse(t *testing.T) {
	first, private := newKey(t)
	second, _ := newKey(t)
	both := []Key{first, second}
	trustPacket := []byte{0xb0, 2, 0, 0}
	for name, data := range map[string][]byte{
		"binary":           Binary(both),
		"armoured":         slices.Concat([]byte("Our keys:\n"), Armoured(both)),
		"a copied keyring": slices.Concat(first.packets, trustPacket, second.packets),
	} {
		keys, err := Parse(data)
		if err != nil || Fingerprints(keys) != Fingerprints(both) || !bytes.Equal(Binary(keys), Binary(both)) {
			t.Errorf("%s gives %s, %v", name, Fingerprints(keys), err)
		}
	}
	for _, c := range []struct {
		data    []byte
		problem string
	}{
		{nil, "not an OpenPGP public key"},
		{[]byte("<html>Not found</html>"), "not an OpenPGP public key"},
		{first.packets[:len(first.packets)-1], "not an OpenPGP public key"},
		{private, "it is a private key"},
	} {
		if _, err := Parse(c.data); !strings.Contains(fmt.Sprint(err), c.problem) {
			t.Errorf("%d bytes give %v, want %q", len(c.data), err, c.problem)
		}
	}
}

func TestOnlyTheNamedKeysAreKept(t *testing.T) {
	keys := []Key{{Fingerprint: "A"}, {Fingerprint: "B"}}
	for named, want := range map[string]string{"": "A, B", "B C": "B", "C D": "its fingerprint is A, B, not C or D"} {
		kept, err := Only(keys, strings.Fields(named))
		got := Fingerprints(kept)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q gives %q, want %q", named, got, want)
		}
	}
}

func TestNormalFingerprint(t *testing.T) {
	if got, whole := NormalFingerprint("0x" + strings.Repeat("9dc8 ", 10)); got != strings.Repeat("9DC8", 10) || !whole {
		t.Errorf("got %s, %t", got, whole)
	}
	for _, bad := range []string{"8D81803C0EBFCD88", strings.Repeat("G", 40)} {
		if _, whole := NormalFingerprint(bad); whole {
			t.Errorf("%s was taken for a fingerprint", bad)
		}
	}
}

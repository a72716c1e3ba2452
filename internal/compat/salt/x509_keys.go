package salt

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
	"trueup/internal/lang/lazy"
)

func x509Functions() stateFunctions {
	return stateFunctions{
		"x509.private_key_managed":    (*state).privateKey,
		"x509.certificate_managed":    (*state).certificate,
		"x509.pem_managed":            (*state).pemFile,
		"x509_v2.private_key_managed": (*state).privateKey,
		"x509_v2.certificate_managed": (*state).certificate,
		"x509_v2.pem_managed":         (*state).pemFile,
	}
}

// isX509v2 reports whether the state belongs to the second of Salt's two modules.
func (s *state) isX509v2() bool {
	return s.module == "x509_v2" || jinja.Truth(render.Traverse(s.Config, "features:x509_v2", ":", jinja.None))
}

// pemFileArguments returns the arguments that the state passes on to file.managed.
func (s *state) pemFileArguments() *jinja.Dict {
	s.requireText("encoding", "pem")
	args := (&jinja.Dict{}).Put("show_changes", jinja.Bool(false))
	for name := range strings.FieldsSeq("user group mode makedirs dir_mode backup create follow_symlinks attrs selinux") {
		if given := s.arg(name).Take(); given != nil {
			args.Put(name, jinja.FromYAML(given, true))
		}
	}
	return args
}

// writePEM manages a file, and gives it a content unless that is "". what names the new content.
func (s *state) writePEM(name, content, what string, args *jinja.Dict) answer {
	if content == "" {
		return answer{comment: name + " is as declared", changes: s.manageFile(name, args.Put("replace", jinja.Bool(false)))}
	}
	changes := s.manageFile(name, args.Put("contents", jinja.Str(content)))
	if changes.Len() == 0 {
		return answer{comment: name + " is as declared"}
	}
	return answer{comment: "Write " + what, changes: (&jinja.Dict{}).Put("new", jinja.Str(what))}
}

func mustRead(path string) []byte {
	data, err := os.ReadFile(path)
	if err != nil {
		jinja.Fail("%v", err)
	}
	return data
}

var loosePEM = lazy.Regexp(`-----BEGIN ([A-Z0-9 ]+)-----([^-]*)-----END [A-Z0-9 ]+-----`)

// pemBlocks returns the entries of a PEM text, or of the file that it names. They may have lost their newlines.
func pemBlocks(given string) (blocks []*pem.Block) {
	text := []byte(given)
	if !strings.Contains(given, "-----BEGIN") {
		if !strings.HasPrefix(given, "/") || strings.Contains(given, "\n") { // it may be a secret, so it is not shown
			jinja.Fail("a key or a certificate is neither PEM nor an absolute path")
		}
		text = mustRead(given)
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	if blocks != nil {
		return blocks
	}
	for _, entry := range loosePEM().FindAllStringSubmatch(strings.ReplaceAll(string(text), `\n`, "\n"), -1) {
		if data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(entry[2]), "")); err == nil {
			blocks = append(blocks, &pem.Block{Type: entry[1], Bytes: data})
		}
	}
	return blocks
}

// findPEM returns the first entry whose type has some ending, or nil.
func findPEM(given, ending string) *pem.Block {
	for _, block := range pemBlocks(given) {
		if strings.HasSuffix(block.Type, ending) {
			return block
		}
	}
	return nil
}

func (s *state) pemFile() {
	text := s.text("text")
	args := s.pemFileArguments()
	s.refuseOnly("")
	s.act(func() answer {
		block := findPEM(text, "")
		if block == nil {
			jinja.Fail("text holds no PEM")
		}
		if strings.HasSuffix(block.Type, "PRIVATE KEY") {
			keepPrivate(s.name, args)
		}
		return s.writePEM(s.name, string(pem.EncodeToMemory(block)), "the PEM text", args)
	})
}

// keepPrivate gives a new key's file a mode, if it has none declared.
func keepPrivate(name string, args *jinja.Dict) {
	if args.Get(jinja.Str("mode")) == nil && !exists(name) {
		args.Put("mode", jinja.Str("0600"))
	}
}

// parsePrivateKey reads a key. One with a passphrase must be in OpenSSL's traditional format.
func parsePrivateKey(block *pem.Block, passphrase string) (crypto.Signer, error) {
	if block == nil {
		return nil, errors.New("it holds no private key")
	}
	if block.Type == "ENCRYPTED PRIVATE KEY" {
		return nil, errors.New("an encrypted key in PKCS#8 is not supported")
	}
	data := block.Bytes
	var err error
	if block.Headers["DEK-Info"] != "" {
		data, err = x509.DecryptPEMBlock(block, []byte(passphrase)) //nolint:staticcheck // Salt's keys have this format
		if err != nil {
			return nil, errors.New("the passphrase does not decrypt it")
		}
	}
	switch block.Type {
	case "RSA PRIVATE KEY":
		return x509.ParsePKCS1PrivateKey(data)
	case "EC PRIVATE KEY":
		return x509.ParseECPrivateKey(data)
	}
	key, err := x509.ParsePKCS8PrivateKey(data)
	if signer, canSign := key.(crypto.Signer); canSign {
		return signer, nil
	}
	return nil, cmp.Or(err, errors.New("the key cannot sign"))
}

// keySpec is the key that a file must hold.
type keySpec struct {
	name, algorithm, passphrase string
	size                        int
	isNew, overwrites, isV2     bool
}

func (s *state) privateKey() {
	s.ignore("verbose cipher pkcs12_encryption_compat")
	spec := keySpec{
		name: s.name, algorithm: cmp.Or(s.text("algo"), "rsa"), passphrase: s.text("passphrase"), size: s.arg("keysize", "bits").Number(0),
		isNew: s.flag("new", false), overwrites: s.flag("overwrite", false), isV2: s.isX509v2(),
	}
	if spec.algorithm != "rsa" && spec.algorithm != "ec" && spec.algorithm != "ed25519" {
		s.Refuse(s.arg("algo").Place, "The algo "+spec.algorithm, "There are rsa, ec and ed25519.")
	}
	args := s.pemFileArguments()
	s.refuseOnly("")
	s.act(func() answer { return s.manageKey(spec, args) })
}

func (s *state) manageKey(spec keySpec, args *jinja.Dict) answer {
	if spec.isV2 && args.Get(jinja.Str("mode")) == nil {
		args.Put("mode", jinja.Str("0400"))
	}
	keepPrivate(spec.name, args)
	if spec.isSatisfied() {
		return s.writePEM(spec.name, "", "", args)
	}
	if s.turn.IsDry() || s.current.isTrial {
		return answer{isPending: true, comment: "Write a new private key"}
	}
	block, err := spec.generate()
	if err != nil {
		jinja.Fail("make a key: %v", err)
	}
	return s.writePEM(spec.name, string(pem.EncodeToMemory(block)), "a new private key", args)
}

// isSatisfied reports whether the file has such a key. It fails for one that cannot be read, and may not be overwritten.
func (k keySpec) isSatisfied() bool {
	if info, err := os.Stat(k.name); err != nil || info.Size() == 0 {
		return false
	}
	block := findPEM(k.name, "PRIVATE KEY")
	key, err := parsePrivateKey(block, k.passphrase)
	if err != nil {
		if !k.overwrites && (block != nil || k.isV2) {
			jinja.Fail("read %s: %v; to replace it takes overwrite", k.name, err)
		}
		return false
	}
	switch key := key.(type) {
	case *rsa.PrivateKey:
		return !k.isNew && k.algorithm == "rsa" && key.N.BitLen() == cmp.Or(k.size, 2048)
	case *ecdsa.PrivateKey:
		return !k.isNew && k.algorithm == "ec" && key.Params().BitSize == cmp.Or(k.size, 256)
	}
	return !k.isNew && k.algorithm == "ed25519"
}

func (k keySpec) newKey() (crypto.Signer, error) {
	switch k.algorithm {
	case "rsa":
		return rsa.GenerateKey(rand.Reader, cmp.Or(k.size, 2048))
	case "ed25519":
		_, key, err := ed25519.GenerateKey(rand.Reader)
		return key, err
	}
	for _, curve := range []elliptic.Curve{elliptic.P256(), elliptic.P384(), elliptic.P521()} {
		if curve.Params().BitSize == cmp.Or(k.size, 256) {
			return ecdsa.GenerateKey(curve, rand.Reader)
		}
	}
	return nil, errors.New("there is no curve of the size " + strconv.Itoa(k.size))
}

func (k keySpec) generate() (*pem.Block, error) {
	key, err := k.newKey()
	if err != nil {
		return nil, err
	}
	block := &pem.Block{Type: "PRIVATE KEY"}
	if plain, isRSA := key.(*rsa.PrivateKey); isRSA && (!k.isV2 || k.passphrase != "") {
		block = &pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(plain)}
	} else {
		block.Bytes, err = x509.MarshalPKCS8PrivateKey(key)
	}
	if err != nil || k.passphrase == "" {
		return block, err
	}
	if block.Type == "PRIVATE KEY" {
		return nil, fmt.Errorf("a passphrase is supported for rsa, and not for %s", k.algorithm)
	}
	return x509.EncryptPEMBlock(rand.Reader, block.Type, block.Bytes, []byte(k.passphrase), x509.PEMCipherAES128) //nolint:staticcheck // as Salt does
}

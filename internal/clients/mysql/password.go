package mysql

import (
	"crypto/sha1"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"strings"

	"filippo.io/edwards25519"

	"trueup/internal/lang/lazy"
)

// The authentication plugins that we know.
const (
	Native     = "mysql_native_password"
	Ed25519    = "ed25519"
	UnixSocket = "unix_socket"
)

// Method is one way in which an account can log in.
type Method struct {
	Plugin string `json:"plugin"`
	Hash   string `json:"authentication_string"`
}

// IsPassword reports whether it checks a password against Hash, as opposed to asking something outside the server.
func (m Method) IsPassword() bool {
	return m.Plugin == Native || m.Plugin == Ed25519 || m.Plugin == "mysql_old_password" || m.Plugin == "parsec"
}

// IsOpen reports whether it lets anyone in, without a password.
func (m Method) IsOpen() bool { return m.IsPassword() && m.Hash == "" }

// HasPassword reports whether a password has been set. A new server's root has the hash "invalid", which none has.
func (m Method) HasPassword() bool { return m.IsPassword() && m.Hash != "" && m.Hash != "invalid" }

// Accepts reports whether a password, or with "" the lack of one, passes the method.
func (m Method) Accepts(password string) bool {
	if password == "" {
		return m.IsOpen()
	}
	return m == WithPassword(m.Plugin, password)
}

// WithPassword hashes a password for Ed25519, or else for Native.
func WithPassword(plugin, password string) Method {
	if plugin != Ed25519 {
		once := sha1.Sum([]byte(password))
		return Method{Plugin: Native, Hash: fmt.Sprintf("*%X", sha1.Sum(once[:]))}
	}
	// The password takes the place of the seed, which crypto/ed25519 takes only with a length of 32.
	digest := sha512.Sum512([]byte(password))
	secret, _ := edwards25519.NewScalar().SetBytesWithClamping(digest[:32]) // it fails only on another length
	public := new(edwards25519.Point).ScalarBaseMult(secret)
	return Method{Plugin: Ed25519, Hash: base64.RawStdEncoding.EncodeToString(public.Bytes())}
}

var (
	nativeSyntax  = lazy.Regexp(`^\*[0-9A-Fa-f]{40}$`)
	ed25519Syntax = lazy.Regexp(`^[A-Za-z0-9+/]{43}$`)
)

// WithHash tells a hash's plugin by its form.
func WithHash(hash string) (m Method, ok bool) {
	if nativeSyntax().MatchString(hash) {
		return Method{Plugin: Native, Hash: strings.ToUpper(hash)}, true
	}
	return Method{Plugin: Ed25519, Hash: hash}, ed25519Syntax().MatchString(hash)
}

// Identified is the clause that gives an account just these methods.
func Identified(methods []Method) string {
	var clauses []string
	for _, m := range methods {
		clause := Ident(m.Plugin)
		if m.Hash != "" {
			clause += " USING " + Literal(m.Hash)
		}
		clauses = append(clauses, clause)
	}
	return "IDENTIFIED VIA " + strings.Join(clauses, " OR ")
}

package postgres

import (
	"crypto/hmac"
	"crypto/md5"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strconv"

	"trueup/internal/lang/lazy"
)

// The ways to hash a password, as password_encryption names them.
const (
	SCRAM = "scram-sha-256"
	MD5   = "md5"
)

// maxIterations bounds the work of one comparison. A role can set its own verifier, with any count.
const maxIterations = 2_000_000

var (
	scramSyntax = lazy.Regexp(`^SCRAM-SHA-256\$([1-9]\d{0,9}):([A-Za-z0-9+/]+=*)\$[A-Za-z0-9+/]{43}=:[A-Za-z0-9+/]{43}=$`)
	md5Syntax   = lazy.Regexp(`^md5[0-9a-f]{32}$`)
)

// Method returns SCRAM or MD5, or "" for text that PostgreSQL would take for a password and not for a verifier.
func Method(verifier string) string {
	if md5Syntax().MatchString(verifier) {
		return MD5
	}
	if parts := scramSyntax().FindStringSubmatch(verifier); parts != nil && len(parts[2])%4 == 0 {
		return SCRAM
	}
	return ""
}

// NewVerifier hashes a role's password, with a new salt.
func NewVerifier(method, role, password string, iterations int) (string, error) {
	if method == MD5 {
		return md5Verifier(role, password), nil
	}
	salt := make([]byte, 16)
	_, _ = rand.Read(salt) // it never fails
	return scramVerifier(password, salt, iterations)
}

// Matches reports whether a verifier is that of a role's password.
func Matches(verifier, role, password string) bool {
	parts := scramSyntax().FindStringSubmatch(verifier)
	if parts == nil {
		return verifier == md5Verifier(role, password)
	}
	iterations, err := strconv.Atoi(parts[1])
	if err != nil || iterations > maxIterations {
		return false
	}
	salt, err := base64.StdEncoding.DecodeString(parts[2])
	if err != nil {
		return false
	}
	computed, err := scramVerifier(password, salt, iterations)
	return err == nil && computed == verifier
}

func md5Verifier(role, password string) string {
	return fmt.Sprintf("md5%x", md5.Sum([]byte(password+role)))
}

// scramVerifier follows RFC 5802, in the format of pg_authid.
func scramVerifier(password string, salt []byte, iterations int) (string, error) {
	salted, err := pbkdf2.Key(sha256.New, saslprep(password), salt, iterations, sha256.Size)
	if err != nil {
		return "", fmt.Errorf("hash the password: %w", err)
	}
	key := func(name string) []byte {
		mac := hmac.New(sha256.New, salted)
		mac.Write([]byte(name))
		return mac.Sum(nil)
	}
	stored := sha256.Sum256(key("Client Key"))
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("SCRAM-SHA-256$%d:%s$%s:%s", iterations, encode(salt), encode(stored[:]), encode(key("Server Key"))), nil
}

package ansible

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"trueup/internal/host"
	"trueup/internal/lang"
)

const (
	vaultHeader      = "$ANSIBLE_VAULT;"
	passwordVariable = "ANSIBLE_VAULT_PASSWORD_FILE" //nolint:gosec // it is a name
	passwordTimeout  = 2 * time.Minute
)

// vault decrypts what ansible-vault has encrypted.
type vault struct {
	// password and its error are set once it has been asked for.
	password    string
	passwordErr error
	opened      map[string][]byte
}

// Private implements inventory.Foreign.
func (*fleet) Private() []string {
	if path := passwordFile(); path != "" {
		return []string{path}
	}
	return nil
}

func passwordFile() string { return localPath(os.Getenv(passwordVariable)) }

// readPassword reads the file, or runs it if it is a program, as Ansible does.
func readPassword() (string, error) {
	path := passwordFile()
	if path == "" {
		return "", errors.New(passwordVariable + " names no file with the password")
	}
	data, err := lang.ReadLocal(path)
	password := strings.TrimSpace(string(data))
	if info, statErr := os.Stat(path); statErr == nil && info.Mode()&0o111 != 0 {
		ctx, cancel := context.WithTimeout(context.Background(), passwordTimeout)
		defer cancel()
		h := host.NewReader()
		defer h.Close()
		password, err = h.Output(ctx, host.Command{Argv: []string{path}, QuietStdout: true})
		password = strings.Trim(password, "\r\n")
	}
	if err == nil && password == "" {
		err = errors.New("it is empty")
	}
	if err != nil {
		return "", fmt.Errorf("the password of %s cannot be read: %w", passwordVariable, err)
	}
	return password, nil
}

func (v *vault) decrypt(sealed string) ([]byte, error) {
	if text, again := v.opened[sealed]; again {
		return text, nil
	}
	salt, sum, encrypted, err := unpack(sealed)
	if err != nil {
		return nil, err
	}
	if v.password == "" && v.passwordErr == nil {
		v.password, v.passwordErr = readPassword()
	}
	if v.passwordErr != nil {
		return nil, v.passwordErr
	}
	const rounds, keySize = 10_000, 32
	keys, err := pbkdf2.Key(sha256.New, v.password, salt, rounds, 2*keySize+aes.BlockSize)
	if err != nil {
		return nil, err
	}
	mac := hmac.New(sha256.New, keys[keySize:2*keySize])
	mac.Write(encrypted)
	if !hmac.Equal(mac.Sum(nil), sum) {
		return nil, errors.New("the password of " + passwordVariable + " does not fit")
	}
	block, err := aes.NewCipher(keys[:keySize])
	if err != nil {
		return nil, err
	}
	text := make([]byte, len(encrypted))
	cipher.NewCTR(block, keys[2*keySize:]).XORKeyStream(text, encrypted)
	padding := min(int(text[len(text)-1]), len(text))
	v.opened[sealed] = text[:len(text)-padding]
	return v.opened[sealed], nil
}

// unpack takes the format apart: after its header, it is the hex of three lines of hex.
func unpack(sealed string) (salt, sum, encrypted []byte, err error) {
	damaged := errors.New("it is damaged, or not in the format AES256")
	header, body, _ := strings.Cut(strings.TrimSpace(sealed), "\n")
	lines, err := hex.DecodeString(strings.Join(strings.Fields(body), ""))
	parts := bytes.Split(lines, []byte("\n"))
	if err != nil || len(parts) != 3 || !strings.Contains(header, ";AES256") {
		return nil, nil, nil, damaged
	}
	for i := range parts {
		parts[i], err = hex.DecodeString(string(parts[i]))
		if err != nil || len(parts[i]) == 0 {
			return nil, nil, nil, damaged
		}
	}
	return parts[0], parts[1], parts[2], nil
}

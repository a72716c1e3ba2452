package bake

import (
	"crypto/aes"
	"crypto/cipher"
	"errors"
	"fmt"
	"io"
)

// Decrypt returns the packed states that the Packer plugin has uploaded, given the line of hex that is their key.
// Packer may run a command on a terminal, which would change the states on their way, but leaves such a line alone.
func Decrypt(upload []byte, keyLine io.Reader) ([]byte, error) {
	var key []byte
	if _, err := fmt.Fscanf(keyLine, "%x", &key); err != nil {
		return nil, fmt.Errorf("read the key of the states: %w", err)
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, fmt.Errorf("read the key of the states: %w", err)
	}
	gcm, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return nil, err
	}
	packed, err := gcm.Open(nil, nil, upload, nil)
	if err != nil {
		return nil, errors.New("the states were damaged on their way to this machine")
	}
	return packed, nil
}

package push

import (
	"bytes"
	"encoding/base64"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"trueup/internal/input/inventory"
	"trueup/internal/mode/logincheck"
)

// credentials lists what ssh may log in to a host with, so that the host can tell our keys from other people's.
// What cannot be read here, ssh cannot use either.
func (s SSH) credentials(h inventory.Host) logincheck.Credentials {
	c := logincheck.Credentials{UsesPassword: s.SudoPassword != nil}
	printed, _ := exec.Command("ssh", slices.Concat([]string{"-G"}, s.arguments(h))...).Output()
	agent := exec.Command("ssh-add", "-L")
	var files []string
	for line := range strings.Lines(string(printed)) {
		keyword, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch keyword {
		case "identityfile", "certificatefile":
			files = append(files, fromHome(value))
			c.HasMore = c.HasMore || strings.Contains(value, "%") // ssh has not said what its tokens stand for
		case "pkcs11provider":
			c.HasMore = c.HasMore || value != "none"
		case "identityagent":
			if value != "SSH_AUTH_SOCK" {
				agent.Env = append(os.Environ(), "SSH_AUTH_SOCK="+os.ExpandEnv(fromHome(value)))
			}
		}
	}
	public, _ := agent.Output()
	for _, file := range files {
		for _, name := range []string{file, file + ".pub", file + "-cert.pub"} {
			text, _ := os.ReadFile(name)
			public = slices.Concat(public, []byte("\n"), publicHalf(text))
		}
	}
	c.Keys = namesOfKeys(public)
	return c
}

func fromHome(path string) string {
	rest, isInHome := strings.CutPrefix(path, "~/")
	if !isInHome {
		return path
	}
	home, _ := os.UserHomeDir() // without one, the file is not found
	return filepath.Join(home, rest)
}

// publicHalf turns a private key into its line of a .pub file, which needs no passphrase. It returns any other text as it is.
func publicHalf(text []byte) []byte {
	if !bytes.Contains(text, []byte("PRIVATE KEY")) {
		return text
	}
	key, err := ssh.ParsePrivateKey(text)
	if err == nil {
		return ssh.MarshalAuthorizedKey(key.PublicKey())
	}
	if locked, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok && locked.PublicKey != nil {
		return ssh.MarshalAuthorizedKey(locked.PublicKey)
	}
	return nil
}

// namesOfKeys returns each public key of a text in base64, and for a certificate its authority and its principals.
func namesOfKeys(text []byte) (names []string) {
	for {
		key, _, _, rest, err := ssh.ParseAuthorizedKey(text)
		if err != nil {
			return slices.Compact(slices.Sorted(slices.Values(names)))
		}
		if certificate, ok := key.(*ssh.Certificate); ok {
			names = append(names, certificate.ValidPrincipals...)
			key = certificate.SignatureKey
		}
		names = append(names, base64.StdEncoding.EncodeToString(key.Marshal()))
		text = rest
	}
}

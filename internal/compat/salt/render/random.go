package render

import (
	"crypto/sha512"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	. "trueup/internal/compat/jinja" //nolint:staticcheck // this file is all Python's values
)

// twister is the Mersenne Twister as Python seeds it, so that a seed gives the numbers that it gives in Salt.
type twister struct {
	state [624]uint32
	next  int
}

// chooser returns a function that picks a number below its argument: by a seed, or unpredictably for None.
func chooser(seed Value) func(limit int) int {
	if seed == None {
		return rand.IntN
	}
	number := []byte(Text(seed))
	if n, isInt := seed.(Int); isInt {
		number = binary.BigEndian.AppendUint64(nil, uint64(max(n, -n)))
	} else {
		digest := sha512.Sum512(number)
		number = append(number, digest[:]...)
	}
	slices.Reverse(number)
	number = append(number, 0, 0, 0)
	var key []uint32
	for ; len(number) >= 4; number = number[4:] {
		key = append(key, binary.LittleEndian.Uint32(number))
	}
	for len(key) > 1 && key[len(key)-1] == 0 {
		key = key[:len(key)-1]
	}
	return newTwister(key).below
}

func newTwister(key []uint32) *twister {
	t := &twister{}
	s := t.state[:]
	s[0] = 19650218
	for i := 1; i < len(s); i++ {
		s[i] = 1812433253*(s[i-1]^s[i-1]>>30) + uint32(i)
	}
	i := 1
	mix := func(factor, add uint32) {
		s[i] = (s[i] ^ (s[i-1]^s[i-1]>>30)*factor) + add
		i++
		if i == len(s) {
			s[0] = s[i-1]
			i = 1
		}
	}
	for k := range max(len(s), len(key)) {
		mix(1664525, key[k%len(key)]+uint32(k%len(key)))
	}
	for range len(s) - 1 {
		mix(1566083941, -uint32(i))
	}
	s[0] = 1 << 31
	return t
}

func (t *twister) word() uint64 {
	s := t.state[:]
	i := t.next
	t.next = (i + 1) % len(s)
	y := s[i]&(1<<31) | s[t.next]&(1<<31-1)
	s[i] = s[(i+397)%len(s)] ^ y>>1 ^ (y&1)*0x9908b0df
	y = s[i] ^ s[i]>>11
	y ^= y << 7 & 0x9d2c5680
	y ^= y << 15 & 0xefc60000
	return uint64(y ^ y>>18)
}

func (t *twister) below(limit int) int {
	for {
		n := t.word()
		if size := bits.Len(uint(limit)); size <= 32 {
			n >>= 32 - size
		} else {
			n |= t.word() >> (64 - size) << 32
		}
		if n < uint64(limit) {
			return int(n)
		}
	}
}

func pickBelow(seed Value, limit int) int {
	if limit <= 0 {
		Fail("the range of a random number is empty")
	}
	return chooser(seed)(limit)
}

// sample is Python's random.sample, which has one way for few items out of many, and another for the rest.
func sample(items []Value, size int, seed Value) Value {
	if size < 0 || size > len(items) {
		Fail("the sample is larger than the list")
	}
	if seed != None {
		seed = Str(digests["sha512"](AsText(seed)))
	}
	below := chooser(seed)
	many := 21.0
	if size > 5 {
		many += math.Pow(4, math.Ceil(math.Log(float64(size*3))/math.Log(4)))
	}
	picked := NewList()
	taken := map[int]bool{}
	for len(picked.Items) < size {
		if left := len(items) - len(picked.Items); float64(len(items)) <= many {
			i := below(left)
			picked.Items = append(picked.Items, items[i])
			items[i] = items[left-1]
		} else if i := below(len(items)); !taken[i] {
			taken[i] = true
			picked.Items = append(picked.Items, items[i])
		}
	}
	return picked
}

func shuffle(a Args) Value {
	items := Items(a.Need(0, "value"))
	return sample(items, len(items), a.Get(1, "seed", None))
}

const (
	lowercase   = "abcdefghijklmnopqrstuvwxyz"
	punctuation = "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"
)

// randomText is random.get_str. Go's generator is ChaCha8 with a key from the kernel, so it is fit for passwords.
func randomText(a Args) Value {
	chars := a.Text(1, "chars", "")
	for i, class := range []struct{ name, chars string }{
		{"lowercase", lowercase}, {"uppercase", strings.ToUpper(lowercase)}, {"digits", "0123456789"}, {"punctuation", punctuation}, {"whitespace", " \t\n\r\v\f"},
	} {
		if a.Text(1, "chars", "") == "" && (a.Flag(i+2, class.name, class.name != "whitespace") || a.Flag(7, "printable", false)) {
			chars += class.chars
		}
	}
	choices := []rune(chars)
	text := make([]rune, min(max(a.Int(0, "length", 20), 0), 1<<20))
	for i := range text {
		text[i] = choices[pickBelow(None, len(choices))]
	}
	return Str(text)
}

func randomHash(a Args) Value {
	return Str(digestOf(a.Text(1, "hash_type", "md5"), strconv.Itoa(pickBelow(None, a.Int(0, "size", 9999999999)+1))))
}

var randomFilters = map[string]Func{
	"gen_mac": func(a Args) Value {
		return Str(fmt.Sprintf("%s:%02X:%02X:%02X", Text(a.List[0]), rand.IntN(256), rand.IntN(256), rand.IntN(256)))
	},
	"rand_str":       randomHash,
	"random_hash":    randomHash,
	"random_sample":  func(a Args) Value { return sample(Items(a.List[0]), AsInt(a.Need(1, "size")), a.Get(2, "seed", None)) },
	"random_shuffle": shuffle,
	"random_str": func(a Args) Value {
		return randomText(Args{List: a.List[:1], Named: (&Dict{}).Put("punctuation", Bool(false))})
	},
}

func (m *Minion) randomFunctions() map[string]Func {
	return map[string]Func{
		"random.get_str": randomText,
		"random.hash":    func(a Args) Value { return Str(digestOf(a.Text(1, "algorithm", "sha512"), Text(a.Need(0, "value")))) },
		"random.rand_int": func(a Args) Value {
			start := a.Int(0, "start", 1)
			return Int(start + pickBelow(a.Get(2, "seed", None), a.Int(1, "end", 10)-start+1))
		},
		"random.sample": func(a Args) Value {
			return sample(Items(a.Need(0, "value")), AsInt(a.Need(1, "size")), a.Get(2, "seed", None))
		},
		"random.seed": func(a Args) Value {
			seed := a.Get(1, "hash", None)
			if seed == None {
				seed = Str(m.ID())
			}
			return Int(pickBelow(seed, a.Int(0, "range", 10)))
		},
		"random.shuffle":    shuffle,
		"random.str_encode": onText(encodeBase64),
	}
}

// serverID is the grain server_id: Python's hash of an id, which is SipHash-1-3 with a key of zeros.
func serverID(id string) Int {
	v := [4]uint64{0x736f6d6570736575, 0x646f72616e646f6d, 0x6c7967656e657261, 0x7465646279746573}
	step := func(sum, other, rotation int) {
		v[sum] += v[other]
		v[other] = bits.RotateLeft64(v[other], rotation) ^ v[sum]
	}
	round := func() {
		step(0, 1, 13)
		v[0] = bits.RotateLeft64(v[0], 32)
		step(2, 3, 16)
		step(0, 3, 21)
		step(2, 1, 17)
		v[2] = bits.RotateLeft64(v[2], 32)
	}
	padded := append([]byte(id), make([]byte, 7-len(id)%8)...)
	for chunk := range slices.Chunk(append(padded, byte(len(id))), 8) {
		v[3] ^= binary.LittleEndian.Uint64(chunk)
		round()
		v[0] ^= binary.LittleEndian.Uint64(chunk)
	}
	v[2] ^= 0xff
	for range 3 {
		round()
	}
	return Int((v[0] ^ v[1] ^ v[2] ^ v[3]) % (1 << 31))
}

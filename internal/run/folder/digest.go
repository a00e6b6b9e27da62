package folder

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
)

// Digest is the SHA-256 of values as JSON. They must be plain, finite data.
func Digest(values ...any) string {
	hash := sha256.New()
	if err := json.NewEncoder(hash).Encode(values); err != nil {
		panic(err)
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

//go:build gpu

package cuda

import "errors"

// lowerResident may cover any steps of the models with operations of its own,
// and marks them done. The general kernels run the rest.
func lowerResident(*builder, []*model) error {
	return errors.New("this build has no resident kernels")
}

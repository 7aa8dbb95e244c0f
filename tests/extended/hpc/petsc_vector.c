// Keeps a vector on the device that PETSc chooses.
#include <petscvec.h>

int main(int count, char** words) {
  Vec vector;
  PetscCall(PetscInitialize(&count, &words, NULL, NULL));
  PetscCall(VecCreateMPICUDA(PETSC_COMM_WORLD, 1024, PETSC_DETERMINE, &vector));
  PetscCall(VecSet(vector, 0));
  PetscCall(VecDestroy(&vector));
  PetscCall(PetscFinalize());
  return 0;
}

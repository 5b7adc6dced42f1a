"""Linear, logistic and Poisson regression, and the Newton solver that the SVM shares."""

import binding from '../../capi/bindings/node/eslint.config.js';

export default [
  ...binding,
  // It takes graphql's GraphQLNonNull for a GraphQLList, as they have the same shape.
  { rules: { '@typescript-eslint/no-unsafe-class-instance-assignment': 'off' } },
];
